package gateway

import (
	"sync"

	"dragonmp.example/internal/remote"
	"dragonmp.example/internal/shm"
)

// A peer is what must be settled if another node is lost.
type peer struct {
	waits sync.WaitGroup // its processes' operations that are waiting here
	lose  sync.Once

	mu        sync.Mutex
	processes map[shm.Owner]struct{} // those that have dealt with this node and are not buried
}

func (p *peer) note(r *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case r.Kind == remote.Burial:
		delete(p.processes, r.Owner)
	case p.processes == nil:
		p.processes = map[shm.Owner]struct{}{r.Owner: {}}
	default:
		p.processes[r.Owner] = struct{}{}
	}
}

func (p *peer) takeProcesses() map[shm.Owner]struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	processes := p.processes
	p.processes = nil
	return processes
}

// Lose settles the loss of another node, whose processes are all dead. Nothing more
// may arrive from it. Lose waits for no process, so burials may outlast it. A second
// call does nothing.
func (g *Gateway) Lose(node int) {
	if node == int(g.self) || node < 0 || node >= len(g.peers) {
		return
	}
	p := &g.peers[node]
	p.lose.Do(func() {
		for dead := range p.takeProcesses() {
			g.bury(&request{Header: remote.Header{Kind: remote.Burial, Owner: dead}, from: node, call: newCall()})
		}
		// Whoever hears of the loss may ask what the dead had taken, so by then they
		// must be able to take no more.
		p.waits.Wait()
		g.node.MarkLost(uint32(node))
		for mailbox := range g.node.Mailboxes(uint32(node)) {
			g.closeMailbox(mailbox)
		}
	})
}
