package agent

import (
	"errors"
	"slices"
	"time"

	"dragonmp.example/internal/shm"
)

const (
	houseInterval = 500 * time.Millisecond

	// Memory that lies unused for this many rounds is given back.
	trimRounds = 4
	// A pipe's end is given up when it has looked lost in this many rounds running.
	// One look is not enough, as a receiver may be between taking it and decoding it.
	lostRounds = 3
)

// keepHouse does what no process can be relied on to do, until the job ends.
func (a *Agent) keepHouse() {
	ticker := time.NewTicker(houseInterval)
	defer ticker.Stop()
	var suspects map[pipeEnd]int
	for round := 1; ; round++ {
		select {
		case <-ticker.C:
		case <-a.ctx.Done():
			return
		}
		if round%trimRounds == 0 {
			a.node.Trim()
			a.sweepSegments()
		}
		suspects = a.giveUpLostEnds(suspects)
	}
}

type pipeEnd struct {
	pipe        shm.ID
	end, copies uint64
}

// giveUpLostEnds closes the pipe ends whose only copies were in messages that are
// gone: taken by a process that then died, or freed with their queue.
func (a *Agent) giveUpLostEnds(before map[pipeEnd]int) (suspects map[pipeEnd]int) {
	for limbo := range a.node.Limbos(a.ctx) {
		if slices.ContainsFunc(limbo.Carriers, a.mayStillCarry) {
			continue
		}
		end := pipeEnd{limbo.Pipe, limbo.End, limbo.Copies}
		if before[end]+1 == lostRounds {
			_ = a.node.GiveUp(a.ctx, limbo) // it may have been freed meanwhile
			continue
		}
		if suspects == nil {
			suspects = map[pipeEnd]int{}
		}
		suspects[end] = before[end] + 1
	}
	return suspects
}

func (a *Agent) mayStillCarry(carrier shm.Carrier) bool {
	c := shm.Call{Op: shm.OpDescribe, Object: carrier.ID}
	err := a.callNode(a.node.Self(), carrier.Node, &c)
	if err == nil && (c.Described().Kind == shm.KindChannel || c.Described().Kind == shm.KindPipe) {
		c.Op = shm.OpLength
		c.N = 0
		if err = a.callNode(a.node.Self(), carrier.Node, &c); err == nil {
			return c.N > 0
		}
	}
	return !errors.Is(err, shm.ErrClosed) && !errors.Is(err, shm.ErrNodeLost)
}
