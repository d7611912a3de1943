package mp

import (
	"sync"
	"time"
)

const (
	largeMessage  = 128 << 10
	notedEvery    = 1024 // small messages
	headroomBytes = 16 << 20
	headroomSpan  = 250 * time.Millisecond
)

// headroom makes the heap look larger while messages stream in. A program
// with a small heap otherwise collects garbage every few megabytes, and gives the
// pages back to the system in between, which costs more than the copies do.
//
// The ballast is never written. It lets up to as much garbage again build up, and
// is dropped when a span passes with less traffic than its own size.
var headroom ballast

type ballast struct {
	mu       sync.Mutex
	received int // bytes in this span
	timing   bool
	weight   []byte
}

func (b *ballast) note(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.received += size; b.weight == nil && b.received > size && b.received >= headroomBytes {
		b.weight = make([]byte, headroomBytes)
	}
	if !b.timing {
		b.timing = true
		time.AfterFunc(headroomSpan, b.endSpan)
	}
}

func (b *ballast) endSpan() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timing = b.received >= headroomBytes; b.timing {
		time.AfterFunc(headroomSpan, b.endSpan)
	} else {
		b.weight = nil
	}
	b.received = 0
}
