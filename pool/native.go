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
	home := n.pool.session
	if s.seat != nil {
		s.site, s.tickets = s.seat.site, s.seat.inbox
	} else {
		s.site = leastLoaded(n.crew.sites)
		s.tickets = s.site.tasks
	}
	s.count(s.left)
	o := home.BeginCreate(session.Blueprint{Node: s.site.node, Spec: shm.Spec{Kind: shm.KindBatch, Flags: shm.Infra | shm.Bound, Wait: home.Settings.UserWait}})
	s.collect = o
	o.Key, o.Ends = n.heading, append(o.Ends, s.ends...)
	o.Carry(s.items.Parts(), s.handles)
	if err := o.Do(ctx); err != nil {
		return 0, err
	}
	s.batch, s.chunk = o.Handle(), 1
	if err := n.crew.register(s); err != nil {
		return 0, err
	}
	if n.prompt || len(n.crew.sites) > 1 {
		s.sentAt = time.Now()
	}
	// A supervisor may already have posted a ticket too, so from here on a failure
	// cannot count as "not sent".
	if err := s.postTicket(ctx); errors.Is(err, shm.ErrOutOfMemory) {
		return 0, errors.New(err.Error())
	} else if err != nil {
		return 0, err
	}
	o.Again(shm.OpCollect)
	return s.len(), nil
}

func (l *label) postTicket(ctx context.Context) error {
	var ticket [16]byte
	return session.Put(ctx, l.tickets, poolworker.AppendTicket(ticket[:0], l.batch))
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
	if err != nil {
		return err
	}
	s := n.open[i]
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
	switch {
	case s.batch == session.Handle{}:
	case s.left == 0:
		n.pool.session.FreeSoon(s.batch)
	default: // it must be gone before its workers are nudged
		_ = session.Free(s.batch) // fails only if the node is gone
	}
	if s.collect != nil {
		s.collect.End()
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
		o.Again(shm.OpNext)
		o.A, o.Data = shm.NextUrgent, [][]byte{notice}
		if err := o.Do(c.ctx); err != nil {
			return true, err
		}
	}
	return claimed, s.postTicket(c.ctx)
}
