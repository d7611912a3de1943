package poolworker

import (
	"context"
	"errors"
	"time"

	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// turn is how long a worker stays with one batch before it looks at the others,
// so that calls share a pool even when a batch turns out to be slow.
const turn = 10 * time.Millisecond

// runBatch claims items of a NATIVE batch one at a time, and records each result
// as it claims the next.
//
// While a batch has unclaimed items, its ticket is in the channel or was taken a
// moment ago: whoever takes it puts it back before running anything. So idle
// workers join in on a slow batch, and a worker may leave one at any time.
func (w *worker) runBatch(ticket []byte) error {
	ctx := context.Background()
	o := session.Begin(w.call, shm.OpNext)
	defer o.End()
	o.A = shm.NextClaim
	if err := o.Do(ctx); err != nil || o.N == 0 {
		return err
	}
	if o.M > 0 {
		if err := session.Put(ctx, w.Tasks, ticket); err != nil {
			return err
		}
	}
	w.prepare(o.Key)
	for spent := time.Duration(0); o.N != 0; {
		tag, more := NewTag(0, int(o.N-1)), o.M > 0
		status, computed := w.runItem(tag, o.Out)
		w.done++
		spent += computed

		var flags uint64
		if more && spent < turn && !w.retiring() {
			flags |= shm.NextClaim
		}
		if status != Returned {
			flags |= shm.NextUrgent
		}
		o.A, w.report = flags, AppendReport(w.report[:0], tag)
		w.carryReport(o, status, computed, nil)
		err := w.deliver(o, w.result.Len())
		if errors.Is(err, shm.ErrOutOfMemory) {
			o.Again(shm.OpNext)
			o.A = flags | shm.NextUrgent
			w.carryFailure(o, tag, err)
			err = o.Do(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
