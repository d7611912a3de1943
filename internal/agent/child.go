package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"dragonmp.example/internal/control"
	"dragonmp.example/internal/host"
	"dragonmp.example/internal/shm"
)

// A child is a process that the agent started. It leads a process group.
type child struct {
	request   *control.Start
	parent    *member
	process   *process
	pid       int
	output    *output
	oomKills  int64         // on the node, when it started
	announced chan struct{} // closed when its start is in its record
	reported  chan struct{}

	// These are for a child that runs a function.
	owner    shm.Owner
	token    string
	lifeline *os.File

	// These are guarded by agent.mu.
	lifelineEnd *os.File // until it attaches
	self        *member  // the one that gave its token
	members     []*member
	graceTimer  *time.Timer
	killed      bool // by request
	ended       bool
}

func (c *child) record() shm.ID { return c.request.Assignment.Record }

// start launches a process for parent, and answers in the process's record.
func (a *agent) start(parent *member, request *control.Start) {
	c := &child{request: request, parent: parent, announced: make(chan struct{}), reported: make(chan struct{})}
	a.mu.Lock()
	err := a.launch(c)
	if err == nil {
		a.children[c.record()] = c
		if !request.Detached {
			parent.children[c] = struct{}{}
		}
		a.watching.Add(1)
	}
	a.mu.Unlock()
	if err == nil {
		go a.watch(c)
		return
	}
	exit := control.Exit{StartError: err.Error()}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		exit.StartErrno = int(errno)
		exit.StartError += adviceFor(errno)
	}
	go a.report(c, exit)
}

func adviceFor(errno syscall.Errno) string {
	switch errno {
	case syscall.EMFILE, syscall.ENFILE:
		return "; raise ulimit -n, or run fewer processes at once"
	case syscall.EAGAIN:
		return "; raise ulimit -u or the cgroup's pids.max, or run fewer processes at once"
	}
	return ""
}

// launch is called with a.mu held, so that the child cannot attach before it is
// in the tables.
func (a *agent) launch(c *child) (err error) {
	if a.ctx.Err() != nil {
		return errors.New("the job has ended")
	}
	request := c.request
	dir, err := a.folderFor(request)
	if err != nil {
		return err
	}
	env := append(slices.DeleteFunc(request.Env, isOurs), control.EnvAddress+"="+a.job.Address)
	if request.Assignment.Function != "" {
		if c.owner, err = a.node.Admit(); err != nil {
			return err
		}
		if c.lifelineEnd, c.lifeline, err = os.Pipe(); err != nil {
			return err
		}
		c.token = uniqueName()
		env = append(env, control.EnvToken+"="+c.token)
	}
	if c.output, err = newOutput(); err != nil {
		return err
	}
	defer c.output.closeChildEnds()
	path, shown := request.Path, request.Path
	if path == "" {
		path, shown = programOf(c.parent.pid, request.OwnPath), request.OwnPath
	}
	attr := &syscall.ProcAttr{Dir: dir, Env: env, Files: c.output.childEnds(), Sys: &syscall.SysProcAttr{Setpgid: true}}
	if c.lifeline != nil {
		wakeWithoutParent(attr.Sys) // so that it lives to kill its whole group
	} else {
		DieWithParent(attr.Sys)
	}
	if c.process, err = a.nursery.start(path, request.Args, attr, request.CPUs); err != nil {
		c.output.abandon()
		return fmt.Errorf("%s: %w", shown, err)
	}
	c.pid, request.Env = c.process.pid, nil
	if c.token != "" {
		a.tokens[c.token] = c
	}
	return nil
}

func isOurs(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == control.EnvAddress || name == control.EnvToken || name == control.EnvRole
}

// folderFor returns where a child starts.
func (a *agent) folderFor(request *control.Start) (string, error) {
	info, err := os.Stat(request.Dir)
	if err == nil && !info.IsDir() {
		err = &os.PathError{Op: "chdir", Path: request.Dir, Err: syscall.ENOTDIR}
	}
	if err == nil || request.DirChosen {
		return request.Dir, err
	}
	if !a.warnedOfFolder {
		a.warnedOfFolder = true
		go a.warn("%s lacks the working folder (%v), so its processes start in %s", a.job.Nodes[0].Host, err, os.TempDir())
	}
	return os.TempDir(), nil
}

// watch follows a child from its start to the report of its end. By then its
// output is out, its children have ended, and its locks and memory are free.
func (a *agent) watch(c *child) {
	defer a.watching.Done()
	a.forwardOutput(c)
	go a.announce(c)

	status := <-c.process.ended
	diedAt := shm.Now()
	a.mu.Lock()
	c.ended = true
	delete(a.tokens, c.token)
	if c.graceTimer != nil {
		c.graceTimer.Stop()
	}
	for _, m := range c.members {
		if m.kill == nil {
			m.markDead()
		} else if _, living := a.members[m]; living {
			m.kill() // in case it has left the process group
		}
	}
	a.mu.Unlock()
	for _, m := range c.members {
		<-m.buried
	}
	<-c.announced
	c.output.drain()
	a.report(c, a.explain(c, status, diedAt))
}

// announce tells the parent that a child has started. It can wait for a latch, so
// it must not hold up the burial of a child that dies at once.
func (a *agent) announce(c *child) {
	defer close(c.announced)
	for _, barrier := range c.request.Barriers {
		_ = a.callNode(c.owner, barrier.Node, &shm.Call{Op: shm.OpJoin, Object: shm.ID{Index: barrier.ID, Gen: barrier.Gen}})
	}
	// The argument must outlive the parent of a detached child.
	_ = a.do(shm.Call{Op: shm.OpUnbind, Object: c.request.Assignment.Argument})
	_ = a.do(shm.Call{Op: shm.OpNote, Object: c.record(), A: uint64(c.pid), B: uint64(c.owner)})
	c.oomKills = host.OOMKills()
}

func (a *agent) signal(request *control.Signal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range request.Records {
		c := a.children[record]
		if c == nil || c.ended {
			continue
		}
		switch request.Action {
		case control.Kill:
			c.killed = true
			a.nursery.kill(c.process)
		case control.Terminate:
			a.terminate(c)
		case control.Nudge:
			c.tell(control.LifelineNudge)
		case control.Raise:
			c.killed = c.killed || request.Number == syscall.SIGKILL
			a.nursery.signal(c.process, request.Number, false)
		}
	}
}

func (a *agent) terminate(c *child) {
	if c.graceTimer != nil {
		return
	}
	c.graceTimer = time.AfterFunc(c.request.Grace, func() {
		a.signal(&control.Signal{Records: []shm.ID{c.record()}, Action: control.Kill})
	})
	if c.lifeline != nil {
		c.tell(control.LifelineTerminate)
	} else {
		a.nursery.signal(c.process, syscall.SIGTERM, true)
	}
}

// tell writes to the lifeline without waiting. A full one belongs to a process
// that is stopped, and has messages enough.
func (c *child) tell(message byte) {
	if raw, err := c.lifeline.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = syscall.Write(int(fd), []byte{message}) })
	}
}
