package pool

import (
	"context"
	"errors"
	"time"

	"dragonmp.example/internal/poolworker"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// promptness is the longest that a result waits for the rest of its batch, in a
// call that wants its results as they come.
const promptness = 5 * time.Millisecond

// native is the NATIVE strategy. A shipment becomes a batch in shared memory,
// which holds its items, who claimed each, and their results. A ticket in the
// task channel tells the workers of it, and freeing it cancels it.
type native struct {
	*call
	batches session.Select
}

func (n *native) send(ctx context.Context, s *shipment) (int, error) {
	if err := n.makeBatch(ctx, s); err != nil {
		return 0, err
	}
	if err := n.crew.register(s); err != nil {
		return 0, err
	}
	if n.prompt || len(n.crew.sites) > 1 {
		s.sentAt = time.Now()
	}
	// A supervisor may already have posted a ticket too, so from here on a failure
	// cannot count as "not sent".
	switch err := s.postTicket(ctx); {
	case err == nil:
	case s.site.lost(): // as collecting will find
	case errors.Is(err, shm.ErrOutOfMemory) && !n.pool.session.IsLocal(s.batch): // see confirmTickets
	default:
		n.abort(err)
		return 0, ctx.Err()
	}
	s.collect.Again(shm.OpCollect)
	return s.len(), nil
}

// makeBatch goes on to another node if the one that it chose turns out to be lost.
// No item has run there, so that costs no retry.
func (n *native) makeBatch(ctx context.Context, s *shipment) error {
	home := n.pool.session
	for {
		if s.seat != nil {
			s.site, s.tickets = s.seat.site, s.seat.inbox
		} else if s.site = leastLoaded(n.crew.sites); s.site != nil {
			s.tickets = s.site.tasks
		} else {
			n.crew.fail(errNoNodeLeft) // as its supervisors are about to
			return errNoNodeLeft
		}
		s.count(s.left)
		o := home.BeginCreate(session.Blueprint{Node: s.site.node, Spec: shm.Spec{Kind: shm.KindBatch, Flags: shm.Infra | shm.Bound, Wait: home.Settings.UserWait}})
		s.collect = o
		o.Key, o.Ends = n.headingFor(s), append(o.Ends, s.ends...)
		o.Carry(s.items.Parts(), s.handles)
		switch err := o.Do(ctx); {
		case err == nil:
			s.batch, s.chunk = o.Handle(), 1
			return nil
		case !s.site.lost():
			return err
		case s.seat != nil:
			s.err = s.site.errLost()
			return s.err
		}
		n.forget(s)
	}
}

func (n *native) receive(ctx context.Context) error {
	n.batches.Set()
	patience := time.Duration(0)
	if len(n.crew.sites) > 1 {
		again, err := n.rebalance(ctx)
		if err != nil || n.moving {
			return err
		}
		if again {
			patience = rebalanceInterval
		}
	}
	for _, s := range n.open {
		s.collect.A, s.collect.B = poolworker.MaxShipment, 0
		if n.prompt && s.len() > 1 {
			if left := promptness - time.Since(s.sentAt); left <= 0 || !n.pool.session.IsLocal(s.batch) {
				s.collect.B = 1 // which a request to another node could not be told later
			} else if patience == 0 || left < patience {
				patience = left
			}
		}
		n.batches.Add(s.collect)
	}
	wait := ctx
	if patience > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	i, err := n.batches.Do(wait)
	if i < 0 {
		return ctx.Err()
	}
	s := n.open[i]
	if err != nil {
		return n.abandonIfLost(s, err)
	}
	defer func() {
		s.collect.Again(shm.OpCollect)
		s.count(s.left)
	}()
	for message := range s.collect.Messages() {
		report := poolworker.ReadReport(message)
		if err := n.read(s, &report); err != nil {
			return err
		}
	}
	return nil
}

func (n *native) forget(s *shipment) {
	s.count(0)
	if s.batch != (session.Handle{}) {
		n.crew.freeBatch(s.batch, s.left == 0)
	}
	if s.collect != nil {
		s.collect.End()
		s.collect = nil
	}
}

// freePatience is how long a cancelled call waits for a worker to let go of its batch.
const freePatience = 100 * time.Millisecond

// freeBatch frees an unfinished batch before it returns, so that workers find it gone
// when they are nudged. But a worker can be paused in the middle of a claim or a
// result, and the call must not wait for that.
func (c *crew) freeBatch(batch session.Handle, finished bool) {
	node, _ := session.NodeOf(&batch)
	switch {
	case node == nil && finished:
		c.pool.session.FreeSoon(batch)
		return
	case node == nil:
		_ = session.Free(batch) // fails only if this node is gone
		return
	}
	o := session.Begin(batch, shm.OpFree)
	defer o.End()
	if !errors.Is(node.Try(node.Self(), &o.Call), shm.ErrWouldBlock) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), freePatience)
	defer cancel()
	if err := o.Do(ctx); errors.Is(err, context.DeadlineExceeded) {
		go func() { // until the worker resumes, or ends with the pool
			_ = session.Free(batch)
			c.nudge()
		}()
	}
}

func (n *native) close() {}

// buryInBatch gives notice for the item that a dead worker claimed last, and
// replaces the ticket that it may have been holding.
func (c *crew) buryInBatch(d *death, s label) (claimed bool, err error) {
	o := session.Begin(s.batch, shm.OpLastClaim)
	defer o.End()
	o.A = uint64(d.exit.Owner)
	if err := o.Do(c.ctx); err != nil {
		return false, err
	}
	if claimed = o.N != 0; claimed {
		notice := c.notice(d, poolworker.NewTag(s.id, int(o.N-1)))
		if notice == nil {
			return true, nil
		}
		if err := s.report(c.ctx, notice); err != nil {
			return true, err
		}
	}
	return claimed, s.postTicketSurely(c.ctx)
}

// report adds to a batch's results, and wakes its call.
func (l *label) report(ctx context.Context, message []byte) error {
	o := session.Begin(l.batch, shm.OpNext)
	defer o.End()
	o.A, o.Data = shm.NextUrgent, [][]byte{message}
	return o.Do(ctx)
}
