package pool

import (
	"context"
	"errors"
	"slices"
	"time"
)

// costs are the CPU time that I/O takes on the caller's node.
type costs struct {
	item, exchange           time.Duration // in the caller's process
	agentItem, agentExchange time.Duration
	waiter                   time.Duration // in each second, for each goroutine that waits for another node
}

// measured has the highest of three runs of BenchmarkCallerCosts, rounded up.
var measured = costs{
	item: 135 * time.Nanosecond, exchange: 40 * time.Microsecond,
	agentItem: 85 * time.Nanosecond, agentExchange: 26 * time.Microsecond,
	waiter: 10 * time.Microsecond,
}

func (c costs) doubled() costs {
	return costs{2 * c.item, 2 * c.exchange, 2 * c.agentItem, 2 * c.agentExchange, 2 * c.waiter}
}

// A simCourier stands in for a fleet. It has one core for all of the caller's goroutines
// and one for its node's agent, and charges them for every exchange that a fleet makes.
type simCourier struct {
	world        *cluster
	costs        costs
	confirmAfter time.Duration
	lookouts     int // the waits of supervisors
	batches      map[*shipment]*simBatch

	// cpu, if set, reads the thread's CPU time. The caller is then charged for all that
	// the real code does between calls of its courier.
	cpu    func() time.Duration
	leftAt time.Duration

	clock, agentClock time.Duration // each core's
	nextStall         time.Duration
	answered, lent    []errand

	busy, agentBusy time.Duration
	placed, moved   int
}

// enter and leave bracket the simulation's own work. First the world catches up.
func (c *simCourier) enter() {
	if c.cpu != nil {
		c.charge(c.cpu() - c.leftAt)
	}
	for c.world.now+tick <= c.clock {
		c.world.step()
	}
}

func (c *simCourier) leave() {
	if c.cpu != nil {
		c.leftAt = c.cpu()
	}
}

func (c *simCourier) charge(d time.Duration) { c.clock, c.busy = c.clock+d, c.busy+d }

// throughAgent queues one frame for the agent, and returns when it has passed.
func (c *simCourier) throughAgent(items int) time.Duration {
	cost := (c.costs.agentExchange + time.Duration(items)*c.costs.agentItem) / 2
	c.agentClock, c.agentBusy = max(c.agentClock, c.world.now)+cost, c.agentBusy+cost
	return c.agentClock
}

// tell has a node serve a frame, which leaves once the caller's core has got to it.
func (c *simCourier) tell(items int, serve func()) {
	w := c.world
	c.clock = max(c.clock, w.now)
	c.charge(c.costs.exchange/2 + time.Duration(items)*c.costs.item)
	w.at(c.clock, func() { w.at(c.throughAgent(items)+networkDelay.draw(w.random), serve) })
}

// request is tell for a frame that has a reply.
func (c *simCourier) request(items int, serve func()) {
	c.clock = max(c.clock, c.world.now)
	c.charge(c.costs.exchange / 2)
	c.tell(items, serve)
}

// reply gets a frame back to the goroutine that waits for it.
func (c *simCourier) reply(items int, then func()) {
	w := c.world
	w.at(w.now+networkDelay.draw(w.random), func() { w.at(c.throughAgent(items)+wakeDelay.draw(w.random), then) })
}

// chargeWaiters stalls the caller once a second, for all that its waits cost meanwhile.
func (c *simCourier) chargeWaiters() {
	if c.clock >= c.nextStall {
		c.nextStall += time.Second
		c.charge(time.Duration(c.lookouts+len(c.batches)) * c.costs.waiter)
	}
}

func (c *simCourier) answer(e errand) func() { return func() { c.answered = append(c.answered, e) } }

func (c *simCourier) now() time.Duration { return c.clock }

func (c *simCourier) place(context.Context, *shipment) error {
	return errors.New("no simulated node refuses a batch, so the call need not wait for one")
}

func (c *simCourier) start(_ context.Context, e errand) {
	c.enter()
	defer c.leave()
	switch b := c.batches[e.shipment]; e.purpose {
	case toPlace:
		c.startPlacing(e)
	case toCollect:
		eagerAt := e.shipment.eagerAt
		c.world.at(max(c.clock, e.notBefore), func() { c.collect(e, b, eagerAt) })
	case toReclaim:
		c.request(0, func() {
			e.first, e.end = b.reclaim(e.most)
			c.moved += e.end - e.first
			c.reply(0, c.answer(e))
		})
	}
}

func (c *simCourier) startPlacing(e errand) {
	s, w := e.shipment, c.world
	b, node := &simBatch{items: s.items.AppendTo(nil), ends: slices.Clone(s.ends), offered: s.len()}, &w.nodes[s.site.node]
	c.batches[s] = b
	c.placed++
	c.request(s.len(), func() {
		c.reply(0, func() {
			c.tell(0, func() { node.post(b) })
			c.answer(e)()
		})
	})
	w.at(c.clock+c.confirmAfter, func() { // confirmTickets, at its earliest
		if c.batches[s] == b {
			c.request(0, func() { c.reply(0, func() {}) })
		}
	})
}

func (c *simCourier) collect(e errand, b *simBatch, eagerAt time.Duration) {
	w, patient, over := c.world, c.world.now < eagerAt, false
	c.request(0, func() {
		b.eager = b.eager || !patient
		b.collector = func() {
			e.results, e.ends, over = b.results, b.resultEnds, true
			b.results, b.resultEnds, b.due = nil, nil, false
			c.reply(len(e.ends), c.answer(e))
		}
		b.announce()
		if !patient || eagerAt == never {
			return
		}
		w.at(eagerAt, func() {
			if over {
				return
			}
			c.tell(0, func() { // a withdrawal
				if !over {
					b.collector = nil
					c.reply(0, func() { c.collect(e, b, eagerAt) })
				}
			})
		})
	})
}

func (c *simCourier) await(_ context.Context, until time.Duration) ([]errand, error) {
	c.enter()
	defer c.leave()
	w := c.world
	for w.now < c.clock || len(c.answered) == 0 && w.now < until {
		if !w.step() && until == never && len(c.answered) == 0 {
			return nil, errors.New("the call waits for nothing that will happen")
		}
	}
	c.clock = w.now
	c.chargeWaiters()
	c.lent, c.answered = c.answered, c.lent[:0]
	return c.lent, nil
}

func (c *simCourier) free(s *shipment) {
	c.enter()
	defer c.leave()
	b := c.batches[s]
	delete(c.batches, s)
	c.tell(0, func() { b.collector = nil })
}

func (c *simCourier) recall() {}
func (c *simCourier) close()  {}
