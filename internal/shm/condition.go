package shm

import "slices"

// A condition's waiters take numbered tickets, which are in its ledger. Those up
// to conditionCalled have been notified, so one store notifies any number.
const (
	conditionIssued = objectState
	conditionCalled = objectState + 8
)

func enlist(n *Node, c *Call, o object) error {
	c.N = n.get(o.at(conditionIssued)) + 1
	n.change(c, o).set(o.at(conditionIssued), c.N)
	_, err := n.addEntry(c, o, c.owner, c.N, 0)
	return err
}

func isCalled(n *Node, c *Call, o object) bool { return n.load(o.at(conditionCalled)) >= c.A }

func awaitCall(n *Node, c *Call, o object) error {
	if !isCalled(n, c, o) {
		return c.await(o.changed())
	}
	return nil
}

func delist(n *Node, c *Call, o object) error {
	if e := n.ledger(o).findWith(c.owner, c.A); e != 0 {
		n.put(e.owner(), 0)
	}
	c.N = boolWord(isCalled(n, c, o))
	return nil
}

func notifyWaiters(n *Node, c *Call, o object) error {
	n.callTickets(o, c.A)
	c.announce(o.changed())
	return nil
}

// callTickets notifies the count waiters that have waited longest.
func (n *Node) callTickets(o object, count uint64) {
	var waiting []uint64
	for e := range n.ledger(o).all() {
		if ticket := n.get(e.first()); ticket > n.get(o.at(conditionCalled)) {
			waiting = append(waiting, ticket)
		}
	}
	if count = min(count, uint64(len(waiting))); count > 0 {
		slices.Sort(waiting)
		n.put(o.at(conditionCalled), waiting[count-1])
	}
}

// buryWaiter passes on any notification that the dead process never acted on.
func buryWaiter(n *Node, _ *Call, o object, dead Owner) error {
	var unused uint64
	for e := range n.ledger(o).of(dead) {
		unused += boolWord(n.get(e.first()) <= n.get(o.at(conditionCalled)))
		n.put(e.owner(), 0)
	}
	n.callTickets(o, unused)
	return nil
}
