package codec

import (
	"bytes"
	"encoding"
	"fmt"
	"runtime"

	"github.com/vmihailenco/msgpack/v5"
)

// gobCoder spares users' binaries the import of encoding/gob.
type gobCoder interface {
	GobEncode() ([]byte, error)
	GobDecode([]byte) error
}

// encodeMarshaler appends what the marshaler of v, a pointer, returns. That is
// always copied, as the marshaler may reuse its memory.
func (b *Buffer) encodeMarshaler(pl *plan, v any, depth int) error {
	data, err := marshal(pl.marshaler.out, v)
	if err != nil {
		return fmt.Errorf("marshal %v: %w", pl.typ, err)
	}
	switch pl.marshaler.out {
	case formatText:
		return b.putString(string(data))
	case formatBinary, formatGob:
		return b.putBinCopy(data)
	}

	d := newDecoder(data)
	if b.inAny {
		d.trial = true
		_, err = d.decodeAny(depth)
	} else {
		err = d.skip(1, depth)
	}
	if err == nil {
		err = d.end()
	}
	if err != nil {
		return fmt.Errorf("%v did not marshal to one readable msgpack value: %w", pl.typ, err)
	}
	b.Raw(data)
	return nil
}

func marshal(f format, v any) (_ []byte, err error) {
	defer catchPanic(&err)
	switch f {
	case formatStream:
		var w streamWriter
		err := v.(msgpack.CustomEncoder).EncodeMsgpack(msgpack.NewEncoder(&w))
		return w.data, err
	case formatMsgpack:
		return v.(msgpack.Marshaler).MarshalMsgpack()
	case formatBinary:
		return v.(encoding.BinaryMarshaler).MarshalBinary()
	case formatText:
		return v.(encoding.TextMarshaler).MarshalText()
	}
	return v.(gobCoder).GobEncode()
}

// A streamWriter collects a custom encoder's output. It is the only code of
// ours that runs while that encoder recurses, so it also stops a cycle before
// the stack overflows.
type streamWriter struct {
	data   []byte
	writes int
}

const (
	writesPerStackCheck = 1 << 12
	maxStackFrames      = 16 * maxDepth
)

func (w *streamWriter) Write(p []byte) (int, error) {
	w.data = append(w.data, p...)
	return len(p), w.checkStack()
}

func (w *streamWriter) WriteByte(c byte) error {
	w.data = append(w.data, c)
	return w.checkStack()
}

func (w *streamWriter) checkStack() error {
	w.writes++
	var pc [1]uintptr
	if w.writes%writesPerStackCheck == 0 && runtime.Callers(maxStackFrames, pc[:]) > 0 {
		return errTooDeep
	}
	return nil
}

// decodeMarshaler gives the unmarshaler of the value at p a private copy of its
// bytes, which it may keep and which no other process can change.
func (d *decoder) decodeMarshaler(pl *plan, p pointer, depth int) error {
	var data []byte
	if f := pl.marshaler.in; f == formatStream || f == formatMsgpack {
		start := d.pos
		if err := d.skip(1, depth); err != nil {
			return err
		}
		// The library trusts lengths and depth, so check the copy that it reads.
		data = clone(d.data[start:d.pos])
		private := newDecoder(data)
		if err := private.skip(1, depth); err != nil {
			return err
		}
	} else {
		switch fam, n := d.head(); fam {
		case famString, famBin:
			data = clone(d.take(n))
		case famNil:
			return nil
		default:
			return mismatch(fam, pl.typ)
		}
	}
	if err := unmarshal(pl.marshaler.in, pl.valueAt(p).Addr().Interface(), data); err != nil {
		return fmt.Errorf("unmarshal %v: %w", pl.typ, err)
	}
	return nil
}

func unmarshal(f format, v any, data []byte) (err error) {
	defer catchPanic(&err)
	switch f {
	case formatStream:
		r := bytes.NewReader(data)
		dec := msgpack.NewDecoder(r)
		dec.DisallowUnknownFields(true)
		if err := v.(msgpack.CustomDecoder).DecodeMsgpack(dec); err != nil {
			return err
		}
		if r.Len() > 0 {
			return fmt.Errorf("DecodeMsgpack left %d bytes unread", r.Len())
		}
		return nil
	case formatMsgpack:
		return v.(msgpack.Unmarshaler).UnmarshalMsgpack(data)
	case formatBinary:
		return v.(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
	case formatText:
		return v.(encoding.TextUnmarshaler).UnmarshalText(data)
	}
	return v.(gobCoder).GobDecode(data)
}

func catchPanic(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
}
