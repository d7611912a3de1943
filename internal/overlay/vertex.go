package overlay

import (
	"errors"
	"sync"
)

// ErrClosed is the result of a call that the end of the job cut short.
var ErrClosed = errors.New("the job has ended")

// Split divides members among at most fanout branches of nearly equal size. The
// first of each branch is a child, and the rest are below it. So the nodes of a
// branch have consecutive indexes, which is all that routing needs.
func Split(members []Member, fanout int) (branches [][]Member) {
	for left := min(fanout, len(members)); left > 0; left-- {
		size := len(members) / left
		branches, members = append(branches, members[:size]), members[size:]
	}
	return branches
}

// A Vertex is one process's place in the tree. It is safe for concurrent use.
type Vertex struct {
	self    int
	parent  *Edge // nil at the launcher
	deliver func(Message)

	mu       sync.Mutex
	branches map[int]branch // by the child's index
	calls    map[uint64]call
	lastCall uint64
	ended    map[*Edge]bool
}

type call struct {
	edge    *Edge
	replies chan Message
}

type branch struct {
	edge *Edge
	size int
}

// NewVertex returns a vertex that gives deliver each message for self, other than
// replies, in the order of its sender. Deliver must not wait.
func NewVertex(self int, parent *Edge, deliver func(Message)) *Vertex {
	return &Vertex{self: self, parent: parent, deliver: deliver, branches: map[int]branch{}, calls: map[uint64]call{}, ended: map[*Edge]bool{}}
}

// Self returns a node's index, or [Launcher].
func (v *Vertex) Self() int { return v.self }

// Attach adds the edge to a child, behind which are size nodes in all.
func (v *Vertex) Attach(child, size int, e *Edge) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.branches[child] = branch{e, size}
}

// Serve routes what arrives on an edge, and returns why it ended. Calls over
// that edge then fail with [ErrClosed].
func (v *Vertex) Serve(e *Edge) error {
	defer v.failCalls(e)
	for {
		m, err := e.Receive()
		if err != nil {
			return err
		}
		v.route(m)
	}
}

// Send sends a message without waiting.
func (v *Vertex) Send(to int, m Message) {
	m.From, m.To = v.self, to
	v.route(m)
}

func (v *Vertex) route(m Message) {
	switch m.To {
	case Everyone:
		for _, e := range v.children() {
			e.Send(m)
		}
		if v.self != Launcher {
			v.deliver(m)
		}
	case v.self, neighbour:
		v.arrive(m)
	default:
		if e := v.toward(m.To); e != nil {
			e.Send(m)
		}
	}
}

// neighbour addresses whoever is at the other end of the edge.
const neighbour = -3

func (v *Vertex) arrive(m Message) {
	if !m.IsReply {
		v.deliver(m)
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if c, found := v.calls[m.Call]; found {
		delete(v.calls, m.Call)
		c.replies <- m
	}
}

func (v *Vertex) children() (edges []*Edge) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, b := range v.branches {
		edges = append(edges, b.edge)
	}
	return edges
}

func (v *Vertex) toward(node int) *Edge {
	v.mu.Lock()
	defer v.mu.Unlock()
	if b, found := v.branches[node]; found {
		return b.edge
	}
	for child, b := range v.branches {
		if child < node && node < child+b.size {
			return b.edge
		}
	}
	return v.parent
}

// Ask sends a request to the launcher, and waits for the reply.
func (v *Vertex) Ask(m Message) (Message, error) {
	m.To = Launcher
	return v.call(v.parent, m)
}

// AskToward asks the neighbour that is next on the way to a node.
func (v *Vertex) AskToward(node int, m Message) (Message, error) {
	m.To = neighbour
	return v.call(v.toward(node), m)
}

func (v *Vertex) call(e *Edge, m Message) (Message, error) {
	replies := make(chan Message, 1)
	v.mu.Lock()
	if e == nil || v.ended[e] {
		v.mu.Unlock()
		return Message{}, ErrClosed
	}
	v.lastCall++
	m.From, m.Call = v.self, v.lastCall
	v.calls[m.Call] = call{e, replies}
	v.mu.Unlock()
	e.Send(m)
	reply, ok := <-replies
	switch {
	case !ok:
		return reply, ErrClosed
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

// Reply answers a request with m, or with err if there is one.
func (v *Vertex) Reply(request, m Message, err error) {
	if err != nil {
		m = Message{Error: err.Error()}
	}
	m.Call, m.IsReply = request.Call, true
	v.Send(request.From, m)
}

// Pause warns the children that this process is about to be stopped, or tells them
// that it goes on.
func (v *Vertex) Pause(on bool) {
	for _, e := range v.children() {
		e.Pause(on)
		e.Flush()
	}
}

func (v *Vertex) failCalls(e *Edge) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ended[e] = true
	for id, c := range v.calls {
		if c.edge == e {
			close(c.replies)
			delete(v.calls, id)
		}
	}
}
