package foreign

import (
	"context"

	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/session"
	"dragonmp.example/mp"
)

func nameOf[T any](made *T, err error) (session.Handle, error) {
	if err != nil {
		return session.Handle{}, invalidUnlessKnown(err)
	}
	return codec.Unwrap(made), nil
}

// Create is dragonmp_create.
func Create(kind int32, size int64, options []Option) (Handle, error) {
	k := uint8(kind)
	if int32(k) != kind || session.KindName(k) == "" {
		return 0, Errorf(Invalid, "%d is not a kind of object", kind)
	}
	if size != 0 && k != session.KindSemaphore && k != session.KindBarrier && k != session.KindSharedMemory {
		return 0, Errorf(Invalid, "a %s has no size, so pass 0; a queue's limit is DRAGONMP_OPT_CAPACITY", session.KindName(k))
	}
	s, err := settle(k, options)
	if err != nil {
		return 0, err
	}
	name, err := s.create(context.Background(), k, int(size))
	if err != nil {
		return 0, err
	}
	return adopt(name)
}

func (s settings) create(ctx context.Context, kind uint8, size int) (session.Handle, error) {
	switch kind {
	case session.KindQueue:
		return nameOf(mp.NewQueue[codec.Plain](ctx, s.options...))
	case session.KindJoinableQueue:
		return nameOf(mp.NewJoinableQueue[codec.Plain](ctx, s.options...))
	case session.KindLock:
		return nameOf(mp.NewLock(ctx, s.options...))
	case session.KindRLock:
		return nameOf(mp.NewRLock(ctx, s.options...))
	case session.KindEvent:
		return nameOf(mp.NewEvent(ctx, s.options...))
	case session.KindDict:
		return nameOf(mp.NewDict[codec.RawKey, codec.Plain](ctx, s.options...))
	case session.KindBarrier:
		return nameOf(mp.NewBarrier(ctx, size, s.options...))
	case session.KindSharedMemory:
		return nameOf(mp.NewSharedMemory(ctx, size, s.options...))
	case session.KindSemaphore:
		if s.bounded {
			return nameOf(mp.NewBoundedSemaphore(ctx, size, s.options...))
		}
		return nameOf(mp.NewSemaphore(ctx, size, s.options...))
	case session.KindCondition:
		name, err := nameOf(mp.NewCondition(ctx, s.options...))
		if s.rlock {
			name.Part = session.PartRLock
		}
		return name, err
	}
	return session.Handle{}, Errorf(Invalid, "it cannot make a %s; see dragonmp_create_pipe, dragonmp_create_value, dragonmp_create_array and dragonmp_start", session.KindName(kind))
}

// CreatePipe is dragonmp_create_pipe.
func CreatePipe(options []Option) (first, second Handle, err error) {
	s, err := settle(session.KindConn, options)
	if err != nil {
		return 0, 0, err
	}
	a, b, err := mp.Pipe[codec.Plain](context.Background(), s.options...)
	if err != nil {
		return 0, 0, invalidUnlessKnown(err)
	}
	if first, err = adopt(codec.Unwrap(a)); err != nil {
		return 0, 0, err
	}
	second, err = adopt(codec.Unwrap(b))
	return first, second, err
}

// CreateValue is dragonmp_create_value.
func CreateValue(in Input, options []Option) (Handle, error) {
	initial, err := in.plain()
	if err != nil {
		return 0, err
	}
	s, err := settle(session.KindValue, options)
	if err != nil {
		return 0, err
	}
	name, err := nameOf(mp.NewValue(context.Background(), initial, s.options...))
	if err != nil {
		return 0, err
	}
	return adopt(name)
}

// isElement reports whether an array can hold a type.
func isElement(t Type) bool {
	const lastFloat = 10
	return t > 0 && t <= lastFloat
}

// CreateArray is dragonmp_create_array.
func CreateArray(element Type, length uint64, options []Option) (Handle, error) {
	if !isElement(element) {
		return 0, Errorf(Invalid, "the element, %d, must be one of DRAGONMP_INT8 to DRAGONMP_FLOAT64", element)
	}
	if length > mostBytes {
		return 0, Errorf(Invalid, "the length, %d, is out of range", length)
	}
	s, err := settle(session.KindArray, options)
	if err != nil {
		return 0, err
	}
	name, err := nameOf(mp.NewArray[byte](context.Background(), int(length)*codec.Form(element).Width(), s.options...))
	if err != nil {
		return 0, err
	}
	name.Part = uint8(element)
	return adopt(name)
}
