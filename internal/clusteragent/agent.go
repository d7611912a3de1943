// Package clusteragent is "dragonrun agent": the one process that a launcher has
// on each node. It holds the node's agent, its links to the other nodes, and its
// place in the overlay.
package clusteragent

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"dragonmp.example/internal/agent"
	"dragonmp.example/internal/bincache"
	"dragonmp.example/internal/gateway"
	"dragonmp.example/internal/overlay"
	"dragonmp.example/internal/shm"
	"dragonmp.example/internal/subtree"
)

const (
	processName  = "dragonmp-agent"
	exitCritical = 137
)

type node struct {
	job     overlay.Job
	self    overlay.Member
	vertex  *overlay.Vertex
	store   *bincache.Store
	agent   *agent.Agent
	network network
	ranks   *ranks

	rosters chan *overlay.Roster
	runs    chan *overlay.Run
	stopped chan struct{}
	stop    func()
}

// serve runs the node until its parent says to stop, or is gone.
func serve(parent *overlay.Edge, setup *overlay.Setup, watchParent bool) error {
	n := &node{
		job: setup.Job, self: setup.Members[0],
		rosters: make(chan *overlay.Roster, 1), runs: make(chan *overlay.Run, 1), stopped: make(chan struct{}),
	}
	n.stop = sync.OnceFunc(func() { close(n.stopped) })
	n.vertex = overlay.NewVertex(n.self.Index, parent, n.deliver)
	n.store = bincache.NewStore(n.vertex)
	n.ranks = &ranks{node: n}
	below := subtree.New(n.vertex, n.job)
	below.Start(setup.Members[1:])

	orphaned := make(chan error, 1)
	go parent.KeepAlive(n.job.NodeTimeout, watchParent)
	go func() {
		orphaned <- n.vertex.Serve(parent)
		below.Abandon()
		n.stop()
	}()

	failure := n.work()
	if failure != nil {
		n.vertex.Send(overlay.Launcher, overlay.Message{Failure: failure})
		<-n.stopped
	}
	n.ranks.kill()
	below.Stop() // before the agent kills all of this process's descendants
	n.close()
	parent.Flush()
	select {
	case err := <-orphaned:
		return fmt.Errorf("the launcher is gone: %w", err)
	default:
		return nil
	}
}

func (n *node) deliver(m overlay.Message) {
	switch {
	case m.Stop != nil:
		n.stop()
	case m.Roster != nil:
		n.rosters <- m.Roster // there is only one, as there is only one Run
	case m.Run != nil:
		n.runs <- m.Run
	case m.Signal != nil:
		n.ranks.signal(*m.Signal)
	case m.Fetch != nil:
		go n.store.Serve(m)
	}
}

// work returns nil when the node has been told to stop.
func (n *node) work() *overlay.Failure {
	err := n.open()
	for err == nil {
		select {
		case roster := <-n.rosters:
			suspect := func(node int, err error) {
				n.agent.Fail(fmt.Errorf("lost its link to %s: %w", roster.Nodes[node].Host, err))
			}
			if _, err = gateway.Start(n.agent, n.network.mesh, roster.Nodes, roster.Addresses, suspect); err == nil {
				n.vertex.Send(overlay.Launcher, overlay.Message{Linked: &struct{}{}})
			}
		case run := <-n.runs:
			n.ranks.running.Go(func() { n.ranks.run(run) })
		case <-n.agent.Done():
			if err = n.agent.Err(); errors.Is(err, agent.ErrCritical) {
				return &overlay.Failure{Code: exitCritical} // it has said why
			}
		case <-n.stopped:
			return nil
		}
	}
	if errors.Is(err, shm.ErrOutOfMemory) {
		return n.failure(exitCritical, err) // the gateway can be the first to notice
	}
	return n.failure(1, err)
}

func (n *node) failure(code int, err error) *overlay.Failure {
	return &overlay.Failure{Message: fmt.Sprintf("node %d (%s): %v", n.self.Index, n.self.Name, err), Code: code}
}

func (n *node) open() (err error) {
	n.agent, err = agent.New(agent.Options{
		Index: n.self.Index, Job: n.job.ID, Getenv: n.job.Getenv, Host: n.self.Name, Slots: n.self.Slots,
		Stdout: output{n.vertex, false}, Stderr: output{n.vertex, true}, Programs: n.store,
	})
	if err != nil {
		return err
	}
	if err := n.network.open(n.self.Index, n.job); err != nil {
		return err
	}
	n.vertex.Send(overlay.Launcher, overlay.Message{Ready: &overlay.Ready{
		Node: n.agent.Describe(), Addresses: n.network.addresses, Socket: n.agent.Address(),
	}})
	return nil
}

func (n *node) close() {
	if n.agent != nil {
		n.agent.Close()
	}
	n.network.close()
	n.ranks.running.Wait()
}

// An output is one of the launcher's streams.
type output struct {
	vertex *overlay.Vertex
	stderr bool
}

func (o output) Write(p []byte) (int, error) {
	_, err := o.vertex.Ask(overlay.Message{Output: &overlay.Output{Stderr: o.stderr, Lines: p}})
	switch {
	case err == nil:
		return len(p), nil
	case errors.Is(err, overlay.ErrClosed) || err.Error() == syscall.EPIPE.Error():
		return 0, syscall.EPIPE
	}
	return 0, err
}
