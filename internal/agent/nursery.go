package agent

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// The nursery is the only code that forks, signals and reaps. One mutex covers
// all three, so a pid is never signalled after it could have been reused.
type nursery struct {
	forks chan func()

	mu      sync.Mutex
	running map[int]*process
}

type process struct {
	pid   int
	ended chan syscall.WaitStatus
}

func newNursery() *nursery {
	n := &nursery{forks: make(chan func()), running: map[int]*process{}}
	adoptOrphans()
	go func() {
		// A parent-death signal follows the thread that forked, so that thread
		// must last as long as the agent.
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

// start runs a program, on the given CPUs if there are any.
func (n *nursery) start(path string, args []string, attr *syscall.ProcAttr, cpus []int) (*process, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := &process{ended: make(chan syscall.WaitStatus, 1)}
	done := make(chan error)
	n.forks <- func() {
		done <- withAffinity(cpus, func() (err error) {
			p.pid, err = syscall.ForkExec(path, args, attr)
			return err
		})
	}
	if err := <-done; err != nil {
		return nil, err
	}
	n.running[p.pid] = p
	return p, nil
}

// signal sends sig to a process that has not been reaped, or to its whole group.
func (n *nursery) signal(p *process, sig syscall.Signal, group bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running[p.pid] != p {
		return
	}
	if !group || syscall.Kill(-p.pid, sig) != nil {
		_ = syscall.Kill(p.pid, sig)
	}
}

// kill ends a process. Its group follows when it is reaped.
func (n *nursery) kill(p *process) { n.signal(p, syscall.SIGKILL, false) }

// reap collects every process that has ended, and kills the rest of its group.
// The group's number stays taken for as long as there is anyone in it.
func (n *nursery) reap() {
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
				delete(n.running, pid)
				p.ended <- status
			}
		}
	}
}

// close kills every descendant, and returns when they are gone. Each round of
// deaths can orphan more processes, which the next round finds.
func (n *nursery) close() {
	for delay := 200 * time.Microsecond; n.killAll(); delay = min(2*delay, 100*time.Millisecond) {
		time.Sleep(delay)
		n.reap()
	}
}

func (n *nursery) killAll() (found bool) {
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
