package launch

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"dragonmp.example/internal/control"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
	"dragonmp.example/internal/siteconfig"
)

// runAlone runs a job of one process on this host, as the library would by itself.
// It needs no overlay and no network.
func runAlone(path string, argv []string) (int, error) {
	// The agent reads it again, but has no good way to report a fault.
	if _, err := siteconfig.Load(); err != nil {
		return 1, err
	}
	signals := catchSignals()
	defer signal.Stop(signals)
	job, err := session.Found("agent", "--founder")
	if errors.Is(err, shm.ErrOutOfMemory) {
		return exitSignaled + int(syscall.SIGKILL), err // as it would be a moment later
	} else if err != nil {
		return 1, err
	}
	defer job.EndJob()

	runtime.LockOSThread() // the program dies with the thread that starts it
	p, sys := newProgram()
	if p.ownGroup {
		signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT)
	}
	process, err := os.StartProcess(path, argv, &os.ProcAttr{
		Env:   append(environment(), control.EnvAddress+"="+job.Address),
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   sys,
	})
	if err != nil {
		return ExitCannotRun, err
	}
	p.signal = func(sig syscall.Signal, group bool) {
		if group {
			_ = syscall.Kill(-process.Pid, sig)
		} else {
			_ = process.Signal(sig)
		}
	}
	go func() {
		if critical := job.AwaitAgent(); critical {
			_ = process.Kill()
		}
	}()
	return p.await(process, signals)
}

func (p *program) await(process *os.Process, signals <-chan os.Signal) (int, error) {
	var state *os.ProcessState
	ended := make(chan error, 1)
	go func() {
		var err error
		state, err = process.Wait()
		ended <- err
	}()
	for {
		select {
		case sig := <-signals:
			if p.forward(sig.(syscall.Signal)); sig == syscall.SIGTSTP {
				suspend()
			}
		case err := <-ended:
			if err != nil {
				return 1, err
			}
			if p.ownGroup {
				p.signal(syscall.SIGKILL, true)
			}
			return exitCode(state.Sys().(syscall.WaitStatus)), nil
		}
	}
}
