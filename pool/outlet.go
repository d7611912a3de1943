package pool

import (
	"sync"

	"dragonmp.example/internal/codec"
)

// takeLimit is how many outcomes the consumer takes at once. The input hears of
// its progress between takes.
const takeLimit = 256

type outcome[R any] struct {
	value R
	err   error
	bytes int
	known bool
}

// An outlet is the sink of an IMap. It puts outcomes in order, and holds them for
// the consumer.
type outlet[R any] struct {
	codec   *codec.Codec[R]
	intake  *intake
	ordered bool

	// These belong to the call's goroutine.
	early []outcome[R] // if ordered, by index from next on
	next  int
	added int // bytes since the last flush

	taken []outcome[R] // belongs to the consumer

	mu      sync.Mutex
	ready   []outcome[R]
	arrived chan struct{}
	ended   chan struct{}
	err     error // set before ended is closed
}

func newOutlet[R any](c *codec.Codec[R], in *intake, ordered bool) *outlet[R] {
	return &outlet[R]{codec: c, intake: in, ordered: ordered, arrived: make(chan struct{}, 1), ended: make(chan struct{})}
}

func (o *outlet[R]) result(index int, payload []byte) error {
	value, err := o.codec.Decode(payload)
	if err == nil {
		o.add(index, outcome[R]{value: value, bytes: len(payload), known: true})
	}
	return err
}

func (o *outlet[R]) fail(err *TaskError) { o.add(err.Index, outcome[R]{err: err, known: true}) }

func (o *outlet[R]) add(index int, result outcome[R]) {
	o.added += result.bytes
	if !o.ordered {
		o.early = append(o.early, result)
		return
	}
	for len(o.early) <= index-o.next {
		o.early = append(o.early, outcome[R]{})
	}
	o.early[index-o.next] = result
}

func (o *outlet[R]) flush() {
	if o.added > 0 {
		o.intake.update(func() { o.intake.held += o.added })
		o.added = 0
	}
	n := 0
	for n < len(o.early) && o.early[n].known {
		n++
	}
	if n == 0 {
		return
	}
	o.mu.Lock()
	o.ready = append(o.ready, o.early[:n]...)
	o.mu.Unlock()
	o.early, o.next = dropFront(o.early, n), o.next+n
	select {
	case o.arrived <- struct{}{}:
	default:
	}
}

// dropFront removes n elements, and keeps no reference to them.
func dropFront[T any](s []T, n int) []T {
	clear(s[:n])
	if n == len(s) {
		return s[:0]
	}
	return s[n:]
}

// end follows the last flush.
func (o *outlet[R]) end(err error) {
	o.flush()
	o.err = err
	close(o.ended)
}

// take waits for the next outcomes, and returns nil after the last. Calling it
// says that the consumer is done with those before.
func (o *outlet[R]) take() []outcome[R] {
	o.intake.update(func() {
		for _, done := range o.taken {
			o.intake.held -= done.bytes
		}
	})
	for ended := false; ; {
		o.mu.Lock()
		n := min(len(o.ready), takeLimit)
		o.taken = append(dropFront(o.taken, len(o.taken)), o.ready[:n]...)
		o.ready = dropFront(o.ready, n)
		o.mu.Unlock()
		if n > 0 {
			return o.taken
		}
		if ended {
			return nil
		}
		select {
		case <-o.arrived:
		case <-o.ended:
			ended = true
		}
	}
}
