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
	if errors.Is(err, shm.ErrOutOfMemory) {
		err = w.reportSingly(o, w.result.AppendTo(w.report), append(handles, w.result.Handles()...))
	}
	if cap(w.report) > 1<<20 {
		w.report = nil
	}
	return err
}

// reportSingly sends a report that found no room an item at a time, so that only
// a result that does not fit by itself fails.
func (w *worker) reportSingly(o *session.Op, whole []byte, handles []session.Handle) error {
	for report := ReadReport(whole); report.Next(); {
		o.Again(shm.OpPut)
		header := AppendItem(AppendReport(nil, report.Tag), report.Status, report.Computed, len(report.Payload))
		o.Carry([][]byte{header, report.Payload}, handles)
		err := w.deliver(o, len(report.Payload))
		if errors.Is(err, shm.ErrOutOfMemory) {
			o.Again(shm.OpPut)
			w.report = nil // whole may share its memory
			w.carryFailure(o, report.Tag, err)
			err = o.Do(context.Background())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
