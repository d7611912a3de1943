// Package agent is the process that looks after one node of a job. It owns the
// node's shared memory, starts and reaps processes, forwards their output, and
// cleans up after every death. It takes no part in local messages.
package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"dragonmp.example/internal/config"
	"dragonmp.example/internal/control"
	"dragonmp.example/internal/host"
	"dragonmp.example/internal/shm"
)

type agent struct {
	ctx    context.Context // ends with the job
	end    context.CancelCauseFunc
	node   *shm.Node
	job    control.Welcome // the part that is the same for every process
	stdout *sharedWriter
	stderr *sharedWriter

	listener *control.Listener
	nursery  *nursery
	segments segments
	watching sync.WaitGroup // a count of children not yet reported

	mu       sync.Mutex
	members  map[*member]struct{}
	children map[shm.ID]*child // by record
	tokens   map[string]*child

	warnedOfFolder bool
}

// newAgent sets up the node from the settings in the environment.
func newAgent() (*agent, error) {
	settings, err := config.Load(os.Getenv)
	if err != nil {
		return nil, err
	}
	memory, err := host.ReadMemory()
	if err != nil {
		return nil, fmt.Errorf("reading the node's memory figures: %w", err)
	}
	for _, size := range []*config.PoolSize{&settings.UserPool, &settings.InfraPool} {
		if size.Bytes, err = size.Fit(memory.Available, settings.CheckFreeSpace); err != nil {
			return nil, err
		}
	}
	name, _ := os.Hostname()
	a := &agent{
		job: control.Welcome{
			Job:      rand.Uint32() | 1,
			Settings: settings,
			Nodes:    []control.Node{{Host: name, CPUs: host.CPUs(), Memory: memory.Total}},
		},
		members:  map[*member]struct{}{},
		children: map[shm.ID]*child{},
		tokens:   map[string]*child{},
	}
	a.ctx, a.end = context.WithCancelCause(context.Background())
	a.stdout, a.stderr = newSharedWriters(os.Stdout, os.Stderr)
	if err := a.open(); err != nil {
		return nil, errors.Join(err, a.removeDir())
	}
	a.nursery = newNursery()
	return a, nil
}

func (a *agent) open() (err error) {
	if a.job.Address, a.job.Dir, err = newAddress(); err != nil {
		return err
	}
	a.node, err = shm.Create(shm.Config{
		CPUs:       a.job.Nodes[0].CPUs,
		UserBytes:  a.job.Settings.UserPool.Bytes,
		InfraBytes: a.job.Settings.InfraPool.Bytes,
		Dir:        a.job.Dir,
	})
	if err != nil {
		return err
	}
	names := shm.Call{Op: shm.OpCreate, A: shm.Spec{Kind: shm.KindShard, Flags: shm.Infra, Wait: a.job.Settings.InfraWait}.Word()}
	if err := a.node.Do(a.ctx, &names); err != nil {
		return err
	}
	a.job.Names = names.Object
	a.listener, err = control.Listen(a.job.Address)
	return err
}

// uniqueName need not be secret: sockets are guarded by their peer's user.
func uniqueName() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// serve runs the job that founder began, and returns why it ended.
func (a *agent) serve(founder *control.Conn) error {
	if m, err := a.greet(founder, true); err != nil {
		a.end(err)
	} else {
		go a.attend(m)
		go a.accept()
		go a.monitor()
		go a.keepHouse()
	}
	<-a.ctx.Done()
	a.shutDown()
	return context.Cause(a.ctx)
}

func (a *agent) accept() {
	for {
		conn, err := a.listener.Accept()
		if errors.Is(err, os.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, or another user
			continue
		}
		go func() {
			if m, err := a.greet(conn, false); err == nil {
				a.attend(m)
			}
		}()
	}
}

// shutDown leaves no process and no file, and then flushes the last output,
// which can take as long as its reader likes.
func (a *agent) shutDown() {
	_ = a.listener.Close()
	a.mu.Lock()
	for m := range a.members {
		if !m.founder && m.kill != nil {
			m.kill()
		}
	}
	a.mu.Unlock()
	a.nursery.close()
	a.node.Doom(shm.AgentGone)
	if err := a.removeDir(); err != nil {
		a.warn("%v", err)
	}
	a.watching.Wait()
}

func (a *agent) removeDir() error {
	if a.job.Dir == "" {
		return nil
	}
	return os.RemoveAll(a.job.Dir)
}

// warn prints a line, but waits only briefly for an output that no one is reading.
func (a *agent) warn(format string, args ...any) {
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		_, _ = fmt.Fprintf(a.stderr, "dragonmp: "+format+"\n", args...)
	}()
	select {
	case <-printed:
	case <-time.After(time.Second):
	}
}

// do performs one operation on the agent's own behalf.
func (a *agent) do(c shm.Call) error {
	defer a.node.Reset(&c)
	return a.node.Do(a.ctx, &c)
}

// callNode performs one operation that takes no block, on any node, for a process.
func (a *agent) callNode(owner shm.Owner, _ uint32, c *shm.Call) error {
	return a.node.DoFor(a.ctx, owner, c)
}
