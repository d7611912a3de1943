package pool

import (
	"context"
	"sync/atomic"
	"time"

	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// A site is a crew's workers on one node. Under NATIVE they are fed through that
// node's own memory.
type site struct {
	session *session.Session
	node    int
	seats   int
	workers atomic.Int64 // its seats, less those that are vacant
	tasks   session.Handle
	items   atomic.Int64 // sent there by any call, and not yet reported
}

// spare is how many more items the site could be running, or if negative how many
// are waiting.
func (s *site) spare() int { return int(s.workers.Load() - s.items.Load()) }

// leastLoaded returns the site with the fewest items for each of its workers, or
// nil if every one is lost.
func leastLoaded(sites []*site) (best *site) {
	for _, s := range sites {
		if s.lost() {
			continue
		}
		if best == nil || best.workers.Load() == 0 || s.items.Load()*best.workers.Load() < best.items.Load()*s.workers.Load() {
			best = s
		}
	}
	return best
}

// wouldRelieve reports whether items that wait at another site would do better here.
func (s *site) wouldRelieve(other *site) bool {
	return s != nil && (s.spare() > 0 || s.workers.Load() > 0 && other.workers.Load() == 0)
}

// count brings the site's load up to date with how many items s has left.
func (s *shipment) count(left int) {
	if s.site != nil && left != s.counted {
		s.site.items.Add(int64(left - s.counted))
		s.counted = left
	}
}

// rebalanceInterval is how long a batch waits for its own node's workers before
// another node's may have part of it, and how often that is looked into. It is long
// beside a network's delays, so that jitter in those moves nothing.
const rebalanceInterval = 20 * time.Millisecond

// rebalance takes unclaimed items back from a node where they are waiting, if a
// worker on another is idle, and puts them in the backlog. It reports whether there
// may be more to move later.
func (n *native) rebalance(ctx context.Context) (again bool, err error) {
	for _, s := range n.open {
		waiting := -s.site.spare()
		if s.allClaimed || s.seat != nil || waiting <= 0 {
			continue
		}
		again = true
		if time.Since(s.sentAt) < rebalanceInterval || !leastLoaded(n.crew.sites).wouldRelieve(s.site) {
			continue
		}
		// Half of the items, as no one knows which are the slow ones.
		first, end, err := session.Ask(ctx, s.batch, shm.OpReclaim, uint64(min(waiting, (s.left+1)/2)), 0)
		if err != nil && s.site.lost() {
			continue // as collecting will find
		} else if err != nil {
			return false, err
		}
		if first > end || end > uint64(s.len()) {
			return false, shm.ErrDamaged
		}
		if s.allClaimed = first == end; !s.allClaimed {
			n.backlog, n.moving = append(n.backlog, s.extract(int(first), int(end))), true
			s.count(s.left)
			return true, nil
		}
	}
	return again, nil
}
