// Package nursery forks, signals and reaps a process's children. It reaps them
// all, so a process that uses it must start none in any other way.
package nursery

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// A Nursery has one mutex for forking, signalling and reaping, so a pid is never
// signalled after it could have been reused.
type Nursery struct {
	forks chan func()

	mu      sync.Mutex
	running map[int]*Process
}

// A Process is a child.
type Process struct {
	PID   int
	Ended chan syscall.WaitStatus // gets one value

	tripwire *Tripwire
}

// Get returns this process's Nursery.
var Get = sync.OnceValue(newNursery)

func newNursery() *Nursery {
	n := &Nursery{forks: make(chan func()), running: map[int]*Process{}}
	adoptOrphans()
	go func() {
		// A parent-death signal follows the thread that forked, so that thread
		// must last as long as the process.
		runtime.LockOSThread()
		for fork := range n.forks {
			fork()
		}
	}()
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			n.reap()
		}
	}()
	return n
}

// Start runs a program, on the given CPUs if there are any. If it is given a group
// of its own by Setpgid, the whole group dies with this process, where the system can.
func (n *Nursery) Start(path string, args []string, attr *syscall.ProcAttr, cpus []int) (_ *Process, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := &Process{Ended: make(chan syscall.WaitStatus, 1)}
	if attr.Sys != nil && attr.Sys.Setpgid {
		if p.tripwire, err = NewTripwire(); err != nil {
			return nil, err
		}
	}
	done := make(chan error)
	n.forks <- func() {
		done <- withAffinity(cpus, func() (err error) {
			hideDescriptors()
			p.PID, err = syscall.ForkExec(path, args, attr)
			return err
		})
	}
	if err := <-done; err != nil {
		p.tripwire.Remove()
		return nil, err
	}
	if p.tripwire != nil {
		p.tripwire.Arm(-p.PID)
	}
	n.running[p.PID] = p
	return p, nil
}

// Signal sends sig to a process that has not been reaped, or to its whole group.
func (n *Nursery) Signal(p *Process, sig syscall.Signal, group bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running[p.PID] != p {
		return
	}
	if !group || syscall.Kill(-p.PID, sig) != nil {
		_ = syscall.Kill(p.PID, sig)
	}
}

// Kill ends a process. Its group follows when it is reaped.
func (n *Nursery) Kill(p *Process) { n.Signal(p, syscall.SIGKILL, false) }

// reap collects every process that has ended, and kills the rest of its group.
// The group's number stays taken for as long as there is anyone in it.
func (n *Nursery) reap() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, target := range waitTargets(n.running) {
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(target, &status, syscall.WNOHANG, nil)
			if errors.Is(err, syscall.EINTR) {
				continue
			}
			if pid <= 0 {
				break
			}
			if p := n.running[pid]; p != nil {
				_ = syscall.Kill(-pid, syscall.SIGKILL)
				p.tripwire.Remove()
				delete(n.running, pid)
				p.Ended <- status
			}
		}
	}
}

// Close kills every descendant, and returns when they are gone. Each round of
// deaths can orphan more processes, which the next round finds.
func (n *Nursery) Close() {
	for delay := 200 * time.Microsecond; n.killAll(); delay = min(2*delay, 100*time.Millisecond) {
		time.Sleep(delay)
		n.reap()
	}
}

func (n *Nursery) killAll() (found bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	pids := adopted()
	for pid := range n.running {
		pids = append(pids, pid)
	}
	for _, pid := range pids {
		// One that has become another user's is beyond reach.
		found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
	}
	return found
}
