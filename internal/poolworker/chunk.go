package poolworker

import (
	"context"
	"errors"

	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// runChunk runs a PATCHED chunk to its end, and sends one report for all of it.
func (w *worker) runChunk(first Tag, r reader) error {
	w.prepare(r.bytes(r.number()))
	w.lengths = w.lengths[:0]
	for count := r.number(); count > 0 && !r.short; count-- {
		w.lengths = append(w.lengths, r.number())
	}
	if r.short || len(w.lengths) == 0 {
		return errMalformed
	}
	o := session.Begin(w.Results, shm.OpPut)
	defer o.End()
	var handles []session.Handle
	w.report = AppendReport(w.report[:0], first)
	for i, length := range w.lengths {
		if err := w.stillWant(); err != nil {
			return err
		}
		status, computed := w.runItem(first+Tag(i), r.bytes(length))
		if i == len(w.lengths)-1 {
			w.carryReport(o, status, computed, handles)
			break
		}
		// The next item may reuse memory that this result refers to.
		w.report = w.result.AppendTo(AppendItem(w.report, status, computed, w.result.Len()))
		handles = append(handles, w.result.Handles()...)
	}
	w.done++
	if err := w.stillWant(); err != nil {
		return err
	}
	err := o.Do(context.Background())
	if cap(w.report) > 1<<20 {
		w.report = nil
	}
	if !errors.Is(err, shm.ErrOutOfMemory) {
		return err
	}
	for i := range w.lengths {
		o.Again(shm.OpPut)
		w.carryFailure(o, first+Tag(i), err)
		if err := o.Do(context.Background()); err != nil {
			return err
		}
	}
	return nil
}
