package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
)

// Raw is one msgpack value that another language made or will read. Encoding checks
// it, and finds the handles in it. Decoding copies it, and receives those handles.
type Raw []byte

// A RawKey is a Raw that can be a dictionary's key. See [Plain.Key].
type RawKey string

// ErrNotMsgpack says that bytes from another language are not one msgpack value.
var ErrNotMsgpack = errors.New("the bytes are not one whole msgpack value")

// Check returns an error if r is not one whole value.
func (r Raw) Check() error { return eachHandle(r, func([]byte) error { return nil }) }

// eachHandle checks that data is one value, and visits the body of each handle in it.
func eachHandle(data []byte, visit func(body []byte) error) error {
	d := decoder{data: data}
	for left := uint64(1); left > 0; left-- {
		switch fam, n := d.head(); fam {
		case famTruncated, famInvalid:
			return fmt.Errorf("%w: %w", ErrNotMsgpack, mismatch(fam, "a value"))
		case famString, famBin:
			d.take(n)
		case famArray:
			left += n
		case famMap:
			left += 2 * n
		case famExt:
			ext := d.take(n)
			if ext[0] != extHandle {
				continue
			}
			if err := checkHandleSize(ext[1:]); err != nil {
				return fmt.Errorf("%w: %w", ErrNotMsgpack, err)
			}
			if err := visit(ext[1:]); err != nil {
				return err
			}
		}
	}
	if err := d.end(); err != nil {
		return fmt.Errorf("%w: %w", ErrNotMsgpack, err)
	}
	return nil
}

func (b *Buffer) encodeRaw(data []byte) error {
	hasHandles := false
	if err := eachHandle(data, func([]byte) error { hasHandles = true; return nil }); err != nil {
		return err
	}
	if !hasHandles {
		b.borrow(data)
		return nil
	}
	// The same bytes may be sent again and again, and each copy needs its own ticket.
	start := len(b.buf)
	b.Raw(data)
	return eachHandle(b.buf[start:], func(body []byte) error {
		h := handleIn(body)
		if arrivalHooks[h.Kind] != nil {
			h.Ticket = rand.Uint32()
			binary.LittleEndian.PutUint32(body[handleBytes:], h.Ticket)
		}
		b.handles = append(b.handles, h)
		return nil
	})
}

// receiveHandles does for the handles in a value what decoding them would.
func (d *decoder) receiveHandles(value []byte) error {
	return eachHandle(value, func(body []byte) error {
		var h Handle
		return d.decodeHandle(&h, body)
	})
}

func (d *decoder) decodeRaw(pl *plan, p pointer, depth int) error {
	start := d.pos
	if err := d.skip(1, depth); err != nil {
		return err
	}
	value := clone(d.data[start:d.pos])
	switch pl.op {
	case opRaw:
		*at[Raw](p) = value
	case opRawKey:
		*at[RawKey](p) = RawKey(value)
	default:
		at[Plain](p).Data = value
	}
	return d.receiveHandles(value)
}

// RawHandle returns the handle that a value is, which it does not receive.
func RawHandle(value []byte) (Handle, error) {
	d := decoder{data: value}
	fam, n := d.head()
	if fam != famExt {
		return Handle{}, mismatch(fam, "a handle")
	}
	ext := d.take(n)
	if ext[0] != extHandle {
		return Handle{}, fmt.Errorf("got ext type %d, want a handle", int8(ext[0]))
	}
	if err := checkHandleSize(ext[1:]); err != nil {
		return Handle{}, err
	}
	return handleIn(ext[1:]), nil
}

// Key returns p in the one encoding that Go gives to a dictionary's key.
func (p Plain) Key() (RawKey, error) {
	b := GetBuffer()
	defer b.Release()
	if err := b.encodePlain(p); err != nil {
		return "", err
	}
	d := decoder{data: b.AppendTo(nil)}
	b.Reset()
	for d.pos < len(d.data) {
		var err error
		switch fam, n := d.head(); fam {
		case famBool:
			b.putBool(n != 0)
		case famUint:
			b.putUint(n)
		case famNegative:
			b.putInt(int64(n))
		case famString:
			err = b.putString(string(d.take(n)))
		case famBin:
			err = b.putBinCopy(d.take(n))
		case famArray:
			err = b.putArrayHead(int(n))
		case famMap:
			err = b.putMapHead(int(n))
		default:
			err = fmt.Errorf("%s cannot be in a key; use bools, integers, strings, bytes, or arrays and maps of those", familyNames[fam])
		}
		if err != nil {
			return "", err
		}
	}
	return RawKey(b.AppendTo(nil)), nil
}
