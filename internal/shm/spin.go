package shm

import (
	"context"
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// spinLimit must outlast a sleeping peer's wake-up, or two processes that
	// have both gone to sleep once would go on doing so at every exchange.
	spinLimit = 60 * time.Microsecond

	// clusterSpinLimit must likewise outlast an exchange with another node.
	clusterSpinLimit = 600 * time.Microsecond

	// spinsPerRound glances take one or two microseconds. Between rounds the
	// spinner offers its CPU to other processes.
	spinsPerRound = 48

	// After this many spins in a row have ended in sleep, only one wait in
	// spinRetry spins, until one succeeds.
	spinPatience = 4
	spinRetry    = 8

	// goroutineTurn is how much spinning may pass before other goroutines get a
	// turn. It is not less because a turn wakes another thread.
	goroutineTurn = 500 * time.Microsecond
)

var started = time.Now()

func sinceStart() time.Duration { return time.Since(started) }

// spinner is what a process has learnt about whether spinning pays.
type spinner struct {
	inCluster bool
	misses    atomic.Uint32
	sinceTurn atomic.Int64 // nanoseconds
}

// ExpectOtherNodes makes adaptive waits spin for longer. It must come before any wait.
func (n *Node) ExpectOtherNodes() { n.spinner.inCluster = true }

// spinBriefly spins for calls if that is likely to pay, and returns -1 if it did
// not finish one.
func (n *Node) spinBriefly(ctx context.Context, calls []*Call) (int, error) {
	s := &n.spinner
	misses := s.misses.Load()
	if n.cpus < 2 || misses >= spinPatience && misses%spinRetry != 0 {
		s.misses.Add(1)
		return -1, nil
	}
	last := calls[len(calls)-1]
	if !n.startSpinning(last) {
		return -1, nil
	}
	limit := spinLimit
	if s.inCluster {
		limit = clusterSpinLimit
	}
	i, err := n.spin(ctx, calls, limit)
	n.stopSpinning(last)
	if i < 0 {
		s.misses.Add(1)
	} else if misses != 0 {
		s.misses.Store(0)
	}
	return i, err
}

// spinOn is one stretch of a wait that never sleeps.
func (n *Node) spinOn(ctx context.Context, calls []*Call) (int, error) {
	if i, err := n.spin(ctx, calls, spinLimit); i >= 0 {
		return i, err
	}
	runtime.Gosched()
	n.checkAgent()
	return n.tryEach(calls, false)
}

func (n *Node) spin(ctx context.Context, calls []*Call, limit time.Duration) (int, error) {
	var began, last time.Duration
	for {
		for range spinsPerRound {
			pause()
			if i, err := n.tryEach(calls, true); i >= 0 {
				return i, err
			}
		}
		now := sinceStart()
		if began == 0 {
			began, last = now, now
		}
		if now-began >= limit || ctx.Err() != nil {
			return -1, nil
		}
		if n.spinner.sinceTurn.Add(int64(now-last)) >= int64(goroutineTurn) {
			n.spinner.sinceTurn.Store(0)
			runtime.Gosched()
		}
		last = now
		YieldCPU()
	}
}

// startSpinning reports whether c may spin. Receivers of one channel take turns:
// at most half of the CPUs spin on it, and while any does, senders wake no one.
func (n *Node) startSpinning(c *Call) bool {
	if c.contended || c.Op != OpGet && c.Op != OpGetMany {
		return true
	}
	word := objectAt(uint64(c.Object.Index)).at(objectSpinners)
	if bits.OnesCount64(n.load(word)) >= n.cpus/2 {
		return false
	}
	n.setBits(word, n.bit())
	c.spinning = true
	return true
}

// stopSpinning makes the wake-up that senders left to the spinner.
func (n *Node) stopSpinning(c *Call) {
	if !c.spinning {
		return
	}
	c.spinning = false
	o := objectAt(uint64(c.Object.Index))
	n.clearBits(o.at(objectSpinners), n.bit())
	if n.load(uint64(o.changed())) != 0 && (!n.Exists(c.Object) || hasMessage(n, c, o)) {
		n.wake(o.changed())
	}
}

// leftToSpinner reports whether senders are leaving the waiters of s asleep.
func (n *Node) leftToSpinner(s signal) bool {
	return s >= headersStart && (s-headersStart)%headerBytes == objectChanged &&
		n.load(uint64(s)-objectChanged+objectSpinners) != 0
}
