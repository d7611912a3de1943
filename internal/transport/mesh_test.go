package transport

import (
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

// chatter has every node send a seeded mix of frames to every other, all at once.
func chatter(nodes []*node, frames int, sizes ...int) {
	var all sync.WaitGroup
	for i, n := range nodes {
		for to := range nodes {
			if to == i {
				continue
			}
			all.Go(func() {
				r := rand.New(rand.NewPCG(uint64(i), uint64(to)))
				for range frames {
					n.send(to, sizes[r.IntN(len(sizes))], r.IntN(2) == 0, r.IntN(4) > 0)
				}
				n.Flush()
			})
		}
	}
	all.Wait()
	settle(nodes...)
}

func TestFramesOfEverySizeArriveInOrder(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, s Security) {
		for _, f := range []Fabric{TCP, new(counting)} {
			meshes, peers := listenAll(t, 3, Config{Security: s, Fabric: f})
			nodes := startAll(t, meshes, peers)
			chatter(nodes, 1000, 0, 1, 64, 1000)
			chatter(nodes, 30, 0, 64, LargeBody-1, LargeBody, 100_000, 1<<20)
		}
	})
}

func TestCutConnectionsLoseAndDoubleNothing(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, s Security) {
		var seed atomic.Uint64
		meshes, peers := listenAll(t, 2, Config{Security: s})
		nodes := startAll(t, meshes, behindProxies(t, peers, func(to, from net.Conn) {
			// The small budgets cut handshakes and greetings too.
			r := rand.New(rand.NewPCG(1, seed.Add(1)))
			_, _ = io.CopyN(to, from, r.Int64N([]int64{300, 3000, 400_000, 400_000, 400_000}[r.IntN(5)]))
		}))
		chatter(nodes, 400, 0, 10, 500, 5000, 40_000, 100_000)
		for _, n := range nodes {
			assert.NoError(t, n.Close())
			assert.Empty(t, n.lost)
			assert.Zero(t, n.rooms.Load(), "every place is received or abandoned")
			assert.Equal(t, n.lent.Load(), n.returned.Load())
		}
		assert.Positive(t, nodes[0].abandoned.Load()+nodes[1].abandoned.Load())
	})
}

func TestSimultaneousDialsLeaveOneConnectionAPair(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, s Security) {
		const n = 8
		f := new(counting)
		meshes, peers := listenAll(t, n, Config{Security: s, Fabric: f})
		nodes := startAll(t, meshes, peers)
		assert.Zero(t, f.open.Load(), "connections open on first use")
		chatter(nodes, 3, 8)
		until(func() bool { return f.open.Load() == n*(n-1) }) // two ends each
	})
}
