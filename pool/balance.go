package pool

import (
	"context"
	"time"

	"dragonmp.example/internal/shm"
)

// rebalanceInterval is how often a call whose items are waiting looks for idle workers
// on other nodes. It is long beside a network's delays.
const rebalanceInterval = 20 * time.Millisecond

// balance is what a NATIVE call keeps in order to move items between nodes.
type balance struct {
	watching  bool // some of its items may be waiting for a worker
	nextLook  time.Duration
	sawIdle   bool // every look since idleSince has found an idle worker
	idleSince time.Duration
}

func (s *shipment) mayBeWaiting() bool { return !s.allClaimed && s.seat == nil && s.site.spare() < 0 }

func (n *native) watch(s *shipment) { n.watching = n.watching || n.spread && s.mayBeWaiting() }

// rebalance asks for unclaimed items back from nodes where they wait while workers on
// others are idle. It returns when it should be called again.
//
// Nodes of equal speed can end one shipment's work apart, and jitter in waits decides
// which is last. So only idleness that outlasts that is taken for a difference in load.
func (n *native) rebalance(ctx context.Context) time.Duration {
	if !n.watching {
		return never
	}
	now := n.courier.now()
	if now < n.nextLook {
		return n.nextLook
	}
	idle, margin := n.crew.idle(), rebalanceInterval+n.pace.work
	if !n.sawIdle {
		n.idleSince = now
	}
	if n.sawIdle = idle > 0; now-n.idleSince < margin {
		idle = 0
	}
	best := n.crew.leastLoaded()
	n.watching = false
	for _, s := range n.open {
		if !s.mayBeWaiting() {
			continue
		}
		n.watching = true
		stranded := s.site.workers.Load() == 0 && best != nil && best.workers.Load() > 0
		if !s.placed || s.reclaiming || now-s.sentAt < margin || idle <= 0 && !stranded {
			continue
		}
		// Half of the items, as no one knows which are the slow ones.
		most := max(min(-s.site.spare(), (s.left+1)/2), 1)
		s.reclaiming, idle = true, idle-most
		n.ask(ctx, errand{purpose: toReclaim, shipment: s, most: most})
	}
	if n.nextLook = now + rebalanceInterval; !n.watching {
		n.sawIdle = false
		return never
	}
	return n.nextLook
}

// reclaimed puts the items that came back in the backlog. If their node is lost,
// collecting will find that.
func (n *native) reclaimed(e *errand) error {
	s := e.shipment
	if e.err != nil {
		return nil
	}
	if e.first < 0 || e.first > e.end || e.end > s.len() {
		return shm.ErrDamaged
	}
	if s.reclaiming, s.allClaimed = false, e.first == e.end; !s.allClaimed {
		n.backlog = append(n.backlog, s.extract(e.first, e.end))
		n.moving++
	}
	return nil
}
