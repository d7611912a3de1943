package mp

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"dragonmp.example/internal/session"
)

// A Node is one of the job's machines.
type Node struct {
	Index  int // 0 is the node of the job's first process
	Host   string
	CPUs   int   // that the job may use there
	Memory int64 // in bytes, or the cgroup's limit if that is lower
}

// Nodes lists the job's nodes, in order of their index.
func Nodes(ctx context.Context) ([]Node, error) {
	o, err := configure(ctx, 0, nil)
	if err != nil {
		return nil, wrap("Nodes", err)
	}
	nodes := make([]Node, len(o.session.Nodes))
	for i, n := range o.session.Nodes {
		nodes[i] = Node{Index: i, Host: n.Host, CPUs: n.CPUs, Memory: n.Memory}
	}
	return nodes, nil
}

// OnNode places an object or a process on the node with the given index.
func OnNode(index int) Option {
	return Option{"OnNode", forObject | forProcesses, func(o *options) error { return o.place(index) }}
}

// OnHost places an object or a process on the node with the given host name.
func OnHost(name string) Option {
	return Option{"OnHost", forObject | forProcesses, func(o *options) error {
		for i, n := range o.session.Nodes {
			if strings.EqualFold(n.Host, name) {
				return o.place(i)
			}
		}
		return fmt.Errorf("the job has no host %q; Nodes lists those that it has", name)
	}}
}

// A Handle is any object of this package, or a process.
type Handle interface {
	handle() session.Handle
}

// Near places an object or a process on the same node as another.
func Near(other Handle) Option {
	return Option{"Near", forObject | forProcesses, func(o *options) error {
		if other == nil || reflect.ValueOf(other).IsZero() {
			return errors.New("the handle is nil")
		}
		return o.place(int(other.handle().Node))
	}}
}

func (o *options) place(index int) error {
	if index < 0 || index >= len(o.session.Nodes) {
		return fmt.Errorf("there is no node %d; the job's nodes are 0 to %d", index, len(o.session.Nodes)-1)
	}
	o.node, o.placed = index, true
	return nil
}

// placeProcess returns the launch of a process, on the node that it is to have.
func (o *options) placeProcess() session.Launch {
	l := o.launch
	l.Node = o.node
	return l
}
