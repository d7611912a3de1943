package pool

import (
	"context"
	"fmt"

	"dragonmp.example/internal/poolworker"
	"dragonmp.example/internal/task"
	"dragonmp.example/worker"
)

// Map runs fn on every item, and returns the results in the items' order.
//
// If an item fails, Map returns its [*TaskError]: at once under NATIVE, which
// cancels the other items, and when they have finished under PATCHED. To get the
// outcome of every item, use [IMap].
func Map[A, R any](ctx context.Context, p *Pool, fn *worker.Func[A, R], items []A, opts ...CallOption) ([]R, error) {
	m, err := newMapping(p, fn, items, opts)
	if err != nil {
		return nil, wrap("Map", err)
	}
	defer p.calls.Done()
	results, err := m.run(ctx)
	return results, wrap("Map", err)
}

// Apply runs fn(arg) on a worker. If that fails, the error is a [*TaskError].
func Apply[A, R any](ctx context.Context, p *Pool, fn *worker.Func[A, R], arg A, opts ...CallOption) (result R, err error) {
	m, err := newMapping(p, fn, []A{arg}, opts)
	if err != nil {
		return result, wrap("Apply", err)
	}
	defer p.calls.Done()
	result, err = only(m.run(ctx))
	return result, wrap("Apply", err)
}

func only[R any](results []R, err error) (result R, _ error) {
	if err != nil {
		return result, err
	}
	return results[0], nil
}

// A mapping is the source and the sink of a call over a slice.
type mapping[A, R any] struct {
	call    *call
	fn      *task.Func[A, R]
	items   []A
	sent    int
	results []R
}

// newMapping admits a call to the pool.
func newMapping[A, R any](p *Pool, fn *worker.Func[A, R], items []A, opts []CallOption) (*mapping[A, R], error) {
	f := (*task.Func[A, R])(fn)
	c, err := newCall(p, f, opts)
	if err != nil {
		return nil, err
	}
	m := &mapping[A, R]{call: c, fn: f, items: items, results: make([]R, len(items))}
	c.source, c.sink, c.stopOnFailure = m, m, p.Strategy() == Native
	if c.chunk == 0 && p.Strategy() == Patched {
		c.chunk = min(pythonChunk(len(items), p.workers), poolworker.MaxShipment)
	}
	return m, p.enter()
}

func (m *mapping[A, R]) run(ctx context.Context) ([]R, error) {
	if err := m.call.run(ctx); err != nil {
		return nil, err
	}
	if m.call.failure != nil {
		return nil, m.call.failure
	}
	return m.results, nil
}

func (m *mapping[A, R]) next(p *pace) (*shipment, bool) {
	if m.sent == len(m.items) {
		return nil, true
	}
	s := newShipment(m.sent)
	for m.sent < len(m.items) && (s.len() == 0 || !p.isFull(s.len(), s.items.Len())) {
		err := m.fn.Arg().Encode(&s.items, m.items[m.sent])
		if err != nil && s.len() > 0 {
			break // it will fail again, alone
		}
		m.sent++
		if err != nil {
			return failedShipment(s.first, argumentError(m.call, err)), false
		}
		s.endItem()
	}
	s.handles = s.items.Handles()
	return s, false
}

func argumentError(c *call, err error) error {
	return fmt.Errorf("argument of %s: %w", c.def.Name, err)
}

func (m *mapping[A, R]) result(index int, payload []byte) (err error) {
	m.results[index], err = m.fn.Result().Decode(payload)
	return err
}

func (m *mapping[A, R]) fail(*TaskError) {}
func (m *mapping[A, R]) flush()          {}
