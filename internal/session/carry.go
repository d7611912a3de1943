package session

import (
	"context"

	"dragonmp.example/internal/shm"
)

// doCarrying performs an Op whose payload holds handles, some kinds of which must
// hear that they are being sent.
//
// A pipe's end stays open while a copy is on its way. It must be told before a
// receiver can have that copy, which for a new object is after its making. Objects
// that only store a value do not count: their copy would never arrive for good.
func (o *Op) doCarrying(ctx context.Context) error {
	var ends []Handle
	for _, h := range o.carried {
		if err := Share(ctx, h); err != nil {
			return err
		}
		if k := o.handle.Kind; h.Kind == KindConn && k != KindValue && k != KindShared && k != KindDict {
			ends = append(ends, h)
		}
	}
	o.carried = nil
	if o.Op == shm.OpCreate {
		err := o.perform(ctx)
		if err == nil {
			dispatch(ends, o.Handle())
		}
		return err
	}
	dispatch(ends, o.Handle())
	err := o.perform(ctx)
	if err != nil {
		for _, end := range ends {
			_, _, _ = Ask(context.Background(), end, shm.OpGiveUpCopies, uint64(end.Part), 1)
		}
	}
	return err
}

// dispatch ignores errors: the end is then closed, as its receiver will find.
func dispatch(ends []Handle, carrier Handle) {
	for _, end := range ends {
		o := Begin(end, shm.OpDispatch)
		o.A, o.B, o.C = uint64(end.Part), Word(carrier), uint64(carrier.Node)
		_ = o.Do(context.Background())
		o.End()
	}
}
