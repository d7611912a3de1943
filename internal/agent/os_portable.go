//go:build !linux || dragonmp_portable

package agent

import (
	"fmt"
	"os"
	"path/filepath"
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
	if dir, err = os.MkdirTemp(parent, "dragonmp-"); err != nil {
		return "", "", fmt.Errorf("making the job's folder, which TMPDIR can put elsewhere: %w", err)
	}
	return filepath.Join(dir, "agent"), dir, nil
}

func ownProgram() (string, error) { return os.Executable() }

func programOf(_ int, path string) string { return path }

// SetProcessName does nothing here: a process is named after its program.
func SetProcessName(string) {}

// watchProcess leaves it to the socket to tell of the process's end.
func watchProcess(pid int, conn *control.Conn, _ func()) (kill, forget func()) {
	return killWhileConnected(pid, conn), nil
}
