package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
)

// Handle names a shared object.
//
// A struct whose first field is a Handle is a handle type. Only that field
// crosses: the others are local, and arrive zero. Its fields of type [0]*X
// declare its type parameters, which must be able to cross too.
type Handle struct {
	Job, Node, ID, Gen uint32
	Kind, Part         uint8

	// Ticket tells one encoded copy from another. It is 0 except in what
	// [Buffer.Handles] returns for a kind that was given to [OnArrival].
	Ticket uint32 `msgpack:",omitempty"`
}

const (
	handleBytes = 18
	ticketBytes = 4
	kindByte    = 16
)

var (
	handleHooks  [256]func(Handle) error
	arrivalHooks [256]func(Handle)
	handlePlans  sync.Map // qualified name to *plan
)

// OnHandle makes Decode call fn for every handle of the given kind, and fail if
// fn does. Decode can still fail after fn has run. OnHandle may be called only
// while packages are being initialized.
func OnHandle(kind uint8, fn func(Handle) error) {
	handleHooks[kind] = fn
}

// OnArrival gives each encoded copy of a handle of the given kind a random Ticket,
// and makes Decode call fn with it, after any function given to [OnHandle]. It may
// be called only while packages are being initialized.
func OnArrival(kind uint8, fn func(Handle)) {
	arrivalHooks[kind] = fn
}

// CheckKind, if set, says why a handle of some kind cannot be decoded as the type with a
// qualified name. It may be set only while packages are being initialized.
var CheckKind func(typeName string, kind uint8) error

func (pl *plan) checkKind(body []byte) error {
	if CheckKind == nil || len(body) < handleBytes {
		return nil
	}
	return CheckKind(pl.name, body[kindByte])
}

// handleSize is the size of an encoded handle, without its type's name.
func handleSize(kind uint8) int {
	if arrivalHooks[kind] != nil {
		return handleBytes + ticketBytes
	}
	return handleBytes
}

func isHandle(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type == reflect.TypeFor[Handle]()
}

func qualifiedName(t reflect.Type) string {
	if t.Name() == "" {
		return t.String()
	}
	return t.PkgPath() + "." + t.Name()
}

func (c compiler) compileHandle(pl *plan) error {
	pl.name = qualifiedName(pl.typ)
	for i := range pl.typ.NumField() {
		t := pl.typ.Field(i).Type
		if t.Kind() != reflect.Array || t.Len() != 0 || t.Elem().Kind() != reflect.Pointer {
			continue
		}
		param, err := c.compile(t.Elem().Elem())
		if err != nil {
			return within("[]", err)
		}
		pl.params = append(pl.params, param)
	}
	return nil
}

// encodeHandle appends h. Inside any it adds the type's name, after star, which
// is "*" if the receiver should make a pointer.
func (b *Buffer) encodeHandle(pl *plan, h Handle, star string) error {
	name := pl.name
	if !b.inAny {
		star, name = "", ""
	}
	if err := b.putExtHead(extHandle, handleSize(h.Kind)+len(star)+len(name)); err != nil {
		return err
	}
	for _, word := range [...]uint32{h.Job, h.Node, h.ID, h.Gen} {
		b.buf = binary.LittleEndian.AppendUint32(b.buf, word)
	}
	if b.buf = append(b.buf, h.Kind, h.Part); arrivalHooks[h.Kind] != nil {
		h.Ticket = rand.Uint32()
		b.buf = binary.LittleEndian.AppendUint32(b.buf, h.Ticket)
	}
	b.buf = append(append(b.buf, star...), name...)
	b.handles = append(b.handles, h)
	return nil
}

// sizeOfHandleIn is handleSize for the handle that body should begin with.
func sizeOfHandleIn(body []byte) int {
	if len(body) < handleBytes {
		return handleBytes
	}
	return handleSize(body[kindByte])
}

func checkHandleSize(body []byte) error {
	if size := sizeOfHandleIn(body); len(body) < size {
		return fmt.Errorf("a handle has %d bytes, not %d", size, len(body))
	}
	return nil
}

func handleIn(body []byte) Handle {
	le := binary.LittleEndian
	return Handle{
		Job: le.Uint32(body), Node: le.Uint32(body[4:]), ID: le.Uint32(body[8:]), Gen: le.Uint32(body[12:]),
		Kind: body[kindByte], Part: body[kindByte+1],
	}
}

func (d *decoder) decodeHandle(h *Handle, body []byte) error {
	if err := checkHandleSize(body); err != nil {
		return err
	}
	if *h = handleIn(body); d.trial {
		return nil
	}
	if hook := handleHooks[h.Kind]; hook != nil {
		if err := hook(*h); err != nil {
			return err
		}
	}
	if hook := arrivalHooks[h.Kind]; hook != nil {
		arrived := *h
		arrived.Ticket = binary.LittleEndian.Uint32(body[handleBytes:])
		hook(arrived)
	}
	return nil
}

func (d *decoder) decodeAnyHandle(body []byte) (any, error) {
	size := sizeOfHandleIn(body)
	if len(body) <= size {
		return nil, errors.New("a handle was sent without its type's name, so it cannot be decoded into any; use a concrete type")
	}
	name, isPointer := strings.CutPrefix(string(body[size:]), "*")
	pl, err := handlePlan(name)
	if err != nil {
		return nil, err
	}
	v := reflect.New(pl.typ)
	if err := d.decodeHandle(at[Handle](v.UnsafePointer()), body); err != nil {
		return nil, err
	}
	if !isPointer {
		v = v.Elem()
	}
	return v.Interface(), nil
}

func handlePlan(name string) (*plan, error) {
	if pl, ok := handlePlans.Load(name); ok {
		return pl.(*plan), nil
	}
	t := linkedHandleType(name)
	if t == nil {
		return nil, fmt.Errorf("this program has no handle type %s; use that type in it, or send the handle in a typed field", quote(stringBytes(name)))
	}
	return planOf(t)
}
