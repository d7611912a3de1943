//go:build !linux || dragonmp_portable

package agent

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"dragonmp.example/internal/control"
)

// monitorInterval is long because each reading on macOS runs a program.
const monitorInterval = 2 * time.Second

// newAddress is a file in a folder of the job's own.
func newAddress() (address, dir string, err error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil || len(parent) > 70 { // a socket's path has about 100 bytes
		parent = "/tmp"
	}
	dir, err = os.MkdirTemp(parent, "dragonmp-")
	return filepath.Join(dir, "agent"), dir, err
}

func ownProgram() (string, error) { return os.Executable() }

func programOf(_ int, path string) string { return path }

// SetProcessName does nothing here: a process is named after its program.
func SetProcessName(string) {}

// DieWithParent does nothing here.
func DieWithParent(*syscall.SysProcAttr) {}

func wakeWithoutParent(*syscall.SysProcAttr) {}

func adoptOrphans() {}

func adopted() []int { return nil }

// waitTargets names each child, so as not to reap one that os/exec started.
func waitTargets(running map[int]*process) []int { return slices.Collect(maps.Keys(running)) }

// watchProcess leaves it to the socket to tell of the process's end.
func watchProcess(pid int, conn *control.Conn, _ func()) (kill, forget func()) {
	return killWhileConnected(pid, conn), nil
}

func withAffinity(cpus []int, fork func() error) error {
	if len(cpus) > 0 {
		return errors.New("this system cannot tie a process to CPUs; leave out the Affinity option")
	}
	return fork()
}
