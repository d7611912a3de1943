// Package launch runs a program as the first process of a job.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"dragonmp.example/internal/control"
	"dragonmp.example/internal/nursery"
	"dragonmp.example/internal/session"
)

// The exit codes that a shell uses for the same failures.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
	exitSignaled  = 128
)

var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH,
}

// Run founds a job, runs argv in it with this process's standard streams, and
// ends the job when that program ends. It returns the exit code to pass on.
func Run(argv []string) (int, error) {
	path, err := exec.LookPath(argv[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return ExitNotFound, fmt.Errorf("%w%s", err, hintForLocal(argv[0]))
	} else if err != nil {
		return ExitCannotRun, err
	}
	signals := make(chan os.Signal, 16)
	// One that is ignored, as under nohup, must stay so for the program.
	signal.Notify(signals, slices.DeleteFunc(slices.Clone(forwarded), signal.Ignored)...)
	defer signal.Stop(signals)

	job, err := session.Found()
	if err != nil {
		return 1, err
	}
	defer job.EndJob()
	p, err := startProgram(path, argv, job.Address, signals)
	if err != nil {
		return ExitCannotRun, err
	}
	go func() {
		if critical := job.AwaitAgent(); critical {
			_ = p.process.Kill()
		}
	}()
	return p.wait(signals)
}

func hintForLocal(name string) string {
	if info, err := os.Stat(name); err == nil && !info.IsDir() && !strings.Contains(name, "/") {
		return "; to run the one in this folder, write ./" + name
	}
	return ""
}

// A program that reads a terminal must stay in this process's group, and then
// gets the terminal's signals by itself. Any other has a group of its own, so that
// a signal sent to this one's group does not reach it twice.
type program struct {
	process  *os.Process
	ownGroup bool
}

func startProgram(path string, argv []string, address string, signals chan os.Signal) (*program, error) {
	// The program dies with the thread that starts it.
	runtime.LockOSThread()
	_, err := foregroundGroup()
	p := &program{ownGroup: err != nil}
	if p.ownGroup {
		signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	}
	sys := &syscall.SysProcAttr{Setpgid: p.ownGroup}
	nursery.DieWithParent(sys)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, control.EnvAddress+"=") })
	p.process, err = os.StartProcess(path, argv, &os.ProcAttr{
		Env:   append(env, control.EnvAddress+"="+address),
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   sys,
	})
	return p, err
}

// foregroundGroup fails unless stdin is the controlling terminal.
func foregroundGroup() (int, error) {
	group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return int(int32(group)), err
}

func (p *program) wait(signals <-chan os.Signal) (int, error) {
	var state *os.ProcessState
	ended := make(chan error, 1)
	go func() {
		var err error
		state, err = p.process.Wait()
		ended <- err
	}()
	for {
		select {
		case sig := <-signals:
			p.forward(sig.(syscall.Signal))
		case err := <-ended:
			if err != nil {
				return 1, err
			}
			if p.ownGroup {
				_ = syscall.Kill(-p.process.Pid, syscall.SIGKILL)
			}
			if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
				return exitSignaled + int(status.Signal()), nil
			}
			return state.ExitCode(), nil
		}
	}
}

func (p *program) forward(sig syscall.Signal) {
	fromTerminal := slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT}, sig)
	switch {
	case fromTerminal && p.ownGroup:
		// To the group, as a terminal would, for a program behind go run or a script.
		_ = syscall.Kill(-p.process.Pid, sig)
		if sig == syscall.SIGTSTP {
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
	case fromTerminal && inForeground():
	default:
		_ = p.process.Signal(sig)
	}
}

func inForeground() bool {
	group, err := foregroundGroup()
	return err == nil && group == syscall.Getpgrp()
}
