// Package subtree starts, watches and stops the agents directly below one vertex
// of the overlay. Each of them does the same for those below it.
package subtree

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"dragonmp.example/internal/overlay"
)

// A Subtree reports each failure to the launcher, until it is stopped.
type Subtree struct {
	vertex *overlay.Vertex
	job    overlay.Job

	stopping, abandoned context.Context
	stop, abandon       context.CancelFunc

	mu       sync.Mutex // orders Adopt and Stop
	children sync.WaitGroup
}

// New returns a subtree with no agents.
func New(vertex *overlay.Vertex, job overlay.Job) *Subtree {
	s := &Subtree{vertex: vertex, job: job}
	s.abandoned, s.abandon = context.WithCancel(context.Background())
	s.stopping, s.stop = context.WithCancel(s.abandoned)
	return s
}

// Start starts agents for members, of which at most the fan-out are children of
// this process. It does not wait.
func (s *Subtree) Start(members []overlay.Member) {
	for _, branch := range overlay.Split(members, s.job.Fanout) {
		s.children.Go(func() { s.raise(branch) })
	}
}

func (s *Subtree) raise(branch []overlay.Member) {
	child, err := Connect(s.stopping, branch[0], s.job)
	if err != nil {
		s.fail(fmt.Errorf("cannot start the agent on %s: %w", branch[0].Name, err))
		return
	}
	err = s.serve(child.Edge, overlay.Setup{Job: s.job, Members: branch})
	if errors.Is(err, overlay.ErrSilent) {
		child.Kill()
		s.lose(branch[0], err)
		return
	}
	s.lose(branch[0], child.Wait())
}

// Adopt takes over an agent that something else started, and that has been
// answered. It does not wait.
func (s *Subtree) Adopt(member overlay.Member, e *overlay.Edge) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		e.Close()
		return
	}
	job := s.job
	job.Secret = "" // it has proved that it knows, and the link may be in the clear
	s.children.Go(func() {
		err := s.serve(e, overlay.Setup{Job: job, Members: []overlay.Member{member}})
		if !errors.Is(err, overlay.ErrSilent) {
			err = fmt.Errorf("its agent has gone (%w)", err)
		}
		s.lose(member, err)
	})
}

// serve returns when the child has closed its edge, which is its last act.
func (s *Subtree) serve(e *overlay.Edge, setup overlay.Setup) error {
	defer e.Close()
	child := setup.Members[0].Index
	s.vertex.Attach(child, len(setup.Members), e)
	e.Send(overlay.Message{From: s.vertex.Self(), To: child, Setup: &setup})
	go e.KeepAlive(s.job.NodeTimeout, true)
	defer context.AfterFunc(s.stopping, func() {
		e.Send(overlay.Message{From: s.vertex.Self(), To: child, Stop: &struct{}{}})
	})()
	defer context.AfterFunc(s.abandoned, e.Close)()
	return s.vertex.Serve(e)
}

func (s *Subtree) lose(member overlay.Member, err error) {
	if errors.Is(err, overlay.ErrSilent) {
		err = fmt.Errorf("%w for %v", err, s.job.NodeTimeout)
	}
	s.fail(fmt.Errorf("node %d (%s) is lost: %w", member.Index, member.Name, err))
}

func (s *Subtree) fail(err error) {
	if s.stopping.Err() == nil {
		s.vertex.Send(overlay.Launcher, overlay.Message{Failure: &overlay.Failure{Message: err.Error(), Code: 1}})
	}
}

// Stop tells every agent to end, and waits until it has. Their last output is
// still carried.
func (s *Subtree) Stop() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.children.Wait()
}

// Abandon closes every edge. The agents then end as if this process had died, and
// Stop waits only briefly for them.
func (s *Subtree) Abandon() { s.abandon() }
