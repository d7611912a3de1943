package codec

// Whole returns the encoding if it is in one piece and holds no handle.
func (b *Buffer) Whole() (_ []byte, ok bool) { return b.buf, len(b.refs)+len(b.handles) == 0 }

// ResetWhole is Reset for a Buffer that is [Buffer.Whole], and whose Parts have not been asked for.
func (b *Buffer) ResetWhole() { b.buf = b.buf[:0] }
