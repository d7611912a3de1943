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

// A page holds outcomes that wait for earlier ones. A large pool can have millions, and
// growing one slice for them would stall it.
type page[R any] [pageLength]outcome[R]

const pageLength = 64

// An outlet is the sink of an IMap. It puts outcomes in order, and holds them for
// the consumer.
type outlet[R any] struct {
	codec   *codec.Codec[R]
	intake  *intake
	ordered bool

	// These belong to the call's goroutine.
	early []*page[R] // by position, from the one that holds next
	spare []*page[R]
	next  int // the first position that has not been passed on
	count int // if not ordered, outcomes so far
	added int // bytes since the last flush

	// These belong to the consumer, which exchanges stock for ready.
	stock, taken, untaken []outcome[R]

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
		index = o.count
		o.count++
	}
	number := index/pageLength - o.next/pageLength
	for len(o.early) <= number {
		if last := len(o.spare) - 1; last >= 0 {
			o.early, o.spare = append(o.early, o.spare[last]), o.spare[:last]
		} else {
			o.early = append(o.early, new(page[R]))
		}
	}
	o.early[number][index%pageLength] = result
}

func (o *outlet[R]) nextIsKnown() bool {
	return len(o.early) > 0 && o.early[0][o.next%pageLength].known
}

func (o *outlet[R]) flush() {
	if o.added > 0 {
		o.intake.update(func() { o.intake.held += o.added })
		o.added = 0
	}
	if !o.nextIsKnown() {
		return
	}
	o.mu.Lock()
	for o.nextIsKnown() {
		first := &o.early[0][o.next%pageLength]
		o.ready, *first = append(o.ready, *first), outcome[R]{}
		if o.next++; o.next%pageLength == 0 {
			o.early, o.spare = o.early[1:], append(o.spare, o.early[0])
		}
	}
	o.mu.Unlock()
	select {
	case o.arrived <- struct{}{}:
	default:
	}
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
	clear(o.taken)
	for ended := false; ; {
		if len(o.untaken) == 0 {
			o.mu.Lock()
			o.stock, o.ready = o.ready, o.stock[:0]
			o.mu.Unlock()
			o.untaken = o.stock
		}
		n := min(len(o.untaken), takeLimit)
		if o.taken, o.untaken = o.untaken[:n], o.untaken[n:]; n > 0 {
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
