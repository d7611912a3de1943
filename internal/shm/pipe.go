package shm

import (
	"context"
	"iter"
)

// A pipe is a channel from its end 0 to its end 1. If it is two-way, its link is a
// plain channel for the other direction. Both close when either end has no holder
// left, and both are freed when neither has.
//
// Its ledger has an entry for each holder of each end, with the end as the first
// word. An end is also held while a copy of it is on its way to a process. Such
// copies are only counted, but the ledger lists the objects that carry them, so
// that the agent can tell when one will never arrive.
const (
	pipeInFlight = objectState + 56 // a word for each end
	pipeGone     = objectState + 72 // likewise

	// carrierMark makes an entry's owner word a carrier's node. The entry's second
	// word is its ID.
	carrierMark = 1 << 63

	// closedUnread is the objectClosed of a direction whose receiving end is gone.
	closedUnread = 2
)

func preparePipe(n *Node, c *Call, s Spec) error {
	if err := prepareChannel(n, c, s); err != nil {
		return err
	}
	_, err := n.newBlock(c, &n.infra, firstLedger)
	return err
}

func formatPipe(n *Node, c *Call, o object) {
	formatChannel(n, c, o)
	n.put(o.at(objectLedger), uint64(c.fresh[1]))
	n.zero(n.contents(c.fresh[1]))
	for end := range uint64(2) {
		e := entry(c.fresh[1].payload() + end*entryBytes)
		n.put(e.owner(), uint64(c.owner))
		n.put(e.first(), end)
	}
	// The channel that leads back is Bound to its maker until the pipe exists.
	if back := IDOf(c.C); n.Exists(back) {
		c.journal.set(objectAt(uint64(back.Index)).at(objectMaker), 0)
	}
}

func join(n *Node, c *Call, o object) error {
	if n.spec(o).Kind == KindBarrier {
		return n.joinBarrier(c, o)
	}
	end := c.A & 1
	if c.N = n.get(o.at(objectLink)); n.ledger(o).findWith(c.owner, end) == 0 {
		if _, err := n.addEntry(c, o, c.owner, end, 0); err != nil {
			return err
		}
		n.checkpoint(c)
	}
	if c.B != 0 {
		n.land(c, o, end, 1)
		n.forgetCarriers(c, o, end)
	}
	return nil
}

func dispatchEnd(n *Node, c *Call, o object) error {
	end, carrier := c.A&1, Owner(carrierMark|c.C)
	n.change(c, o).add(o.at(pipeInFlight+8*end), 1)
	n.store(nodeLimbo, 1)
	for e := range n.ledger(o).of(carrier) {
		if n.get(e.first()) == end && n.get(e.second()) == c.B {
			return nil
		}
	}
	_, err := n.addEntry(c, o, carrier, end, c.B)
	return err
}

// land says that up to count copies of an end are no longer on their way.
func (n *Node) land(c *Call, o object, end, count uint64) {
	left := n.get(o.at(pipeInFlight + 8*end))
	n.change(c, o).set(o.at(pipeInFlight+8*end), left-min(left, count))
}

// forgetCarriers commits first, because there can be more than a journal holds.
func (n *Node) forgetCarriers(c *Call, o object, end uint64) {
	if n.get(o.at(pipeInFlight+8*end)) != 0 {
		return
	}
	n.checkpoint(c)
	for e := range n.ledger(o).all() {
		if n.get(e.owner())&carrierMark != 0 && n.get(e.first()) == end {
			n.put(e.owner(), 0)
		}
	}
}

func leave(n *Node, c *Call, o object) error { return n.dropHolder(c, o, c.owner, c.A&1) }

func giveUpCopies(n *Node, c *Call, o object) error {
	end := c.A & 1
	n.land(c, o, end, c.B)
	err := n.dropHolder(c, o, 0, end)
	if err == nil {
		n.forgetCarriers(c, o, end)
	}
	return err
}

// dropHolder closes the channels before it removes the holder's entry, so that if
// the holder dies in between, its burial does all of this again.
func (n *Node) dropHolder(c *Call, o object, holder Owner, end uint64) error {
	var own entry
	others := false
	for e := range n.ledger(o).all() {
		switch owner := n.get(e.owner()); {
		case n.get(e.first()) != end || owner&carrierMark != 0:
		case owner == uint64(holder):
			own = e
		default:
			others = true
		}
	}
	if !others && n.get(o.at(pipeInFlight+8*end)) != 0 {
		n.store(nodeLimbo, 1)
	} else if !others {
		if err := n.closeEnd(c, o, end); err != nil {
			return err
		}
	}
	if c.N = boolWord(n.abandoned(o)); own != 0 {
		n.put(own.owner(), 0)
	}
	return nil
}

// closeEnd takes the sending latch of the channel that the end sends on, so that a
// send which races with it cannot follow the end of file. It takes no latch that
// the other end sends under, as nothing that is sent from there will be read.
func (n *Node) closeEnd(c *Call, o object, end uint64) error {
	if end == 0 {
		if err := n.enterOnce(c, o.sending(), c.Object.Gen); err != nil {
			return err
		}
	}
	if id := IDOf(n.get(o.at(objectLink))); n.valid(id) {
		back := objectAt(uint64(id.Index))
		l := back.latch()
		if end == 1 {
			l = back.sending()
		}
		if err := n.enterOnce(c, l, id.Gen); err == nil {
			n.closeDirection(c, back, end == 0)
		} else if wouldBlock(err) {
			return err
		}
	}
	n.closeDirection(c, o, end == 1)
	n.put(o.at(pipeGone+8*end), 1)
	return nil
}

func (n *Node) closeDirection(c *Call, o object, readerGone bool) {
	if _ = closeChannel(n, c, o); readerGone {
		n.store(o.at(objectClosed), closedUnread)
	}
}

// unread reports whether a channel's messages will never be taken.
func (n *Node) unread(o object) bool { return n.load(o.at(objectClosed)) == closedUnread }

func (n *Node) enterOnce(c *Call, l latch, generation uint32) error {
	if c.holds(l) {
		return nil
	}
	return n.enter(c, l, generation)
}

func (n *Node) abandoned(o object) bool {
	return n.load(o.at(pipeGone)) != 0 && n.load(o.at(pipeGone+8)) != 0
}

func holdsPipe(n *Node, o object, dead Owner) bool { return n.abandoned(o) || inLedger(n, o, dead) }

func buryHolder(n *Node, c *Call, o object, dead Owner) error {
	c.N = boolWord(n.abandoned(o))
	for end := range uint64(2) {
		if n.ledger(o).findWith(dead, end) != 0 {
			if err := n.dropHolder(c, o, dead, end); err != nil {
				return err
			}
		}
	}
	return nil
}

// freePipe frees the channel that leads back first, as nothing else names it.
func (n *Node) freePipe(ctx context.Context, id ID) error {
	c := &Call{Op: OpDescribe, Object: id}
	if err := n.Do(ctx, c); err != nil {
		return err
	}
	_ = n.Do(ctx, &Call{Op: OpFree, Object: IDOf(c.M)})
	return n.Do(ctx, &Call{Op: OpFree, Object: id})
}

// A Limbo is a pipe's end that only copies on their way keep open.
type Limbo struct {
	Pipe     ID
	End      uint64
	Copies   uint64
	Carriers []Carrier
}

// A Carrier is an object that an end was put into.
type Carrier struct {
	Node uint32
	ID   ID
}

// Limbos yields the ends that are in limbo. With none, it costs one load.
func (n *Node) Limbos(ctx context.Context) iter.Seq[Limbo] {
	return func(yield func(Limbo) bool) {
		if n.load(nodeLimbo) == 0 || n.swap(nodeLimbo, 0) == 0 {
			return
		}
		for index := range n.headersUsed() {
			o := objectAt(index)
			for end := range uint64(2) {
				if n.spec(o).Kind != KindPipe || n.load(o.at(pipeInFlight+8*end)) == 0 {
					continue
				}
				c := &Call{Op: opLimbo, Object: n.idOf(o), A: end}
				if n.Do(ctx, c) == nil && c.limbo != nil && !yield(*c.limbo) {
					return
				}
			}
		}
	}
}

func findLimbo(n *Node, c *Call, o object) error {
	l := &Limbo{Pipe: c.Object, End: c.A, Copies: n.get(o.at(pipeInFlight + 8*c.A))}
	for e := range n.ledger(o).all() {
		if n.get(e.first()) != c.A {
			continue
		}
		owner := n.get(e.owner())
		if owner&carrierMark == 0 {
			return nil
		}
		l.Carriers = append(l.Carriers, Carrier{uint32(owner), IDOf(n.get(e.second()))})
	}
	c.limbo = l
	n.store(nodeLimbo, 1)
	return nil
}

// GiveUp declares that the copies of an end in limbo will never arrive.
func (n *Node) GiveUp(ctx context.Context, l Limbo) error {
	c := &Call{Op: OpGiveUpCopies, Object: l.Pipe, A: l.End, B: l.Copies}
	if err := n.Do(ctx, c); err != nil || c.N == 0 {
		return err
	}
	return n.freePipe(ctx, l.Pipe)
}
