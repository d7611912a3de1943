//go:build linux && !dragonmp_portable

package nursery

import (
	"os"

	"golang.org/x/sys/unix"
)

// A Tripwire has the kernel kill a process, or a whole group, when this process
// ends in any way. The victim takes no part, so it may be stopped, in C code or
// any program at all.
//
// It is a pipe that is never written to. Each end asks for SIGKILL in place of
// SIGIO, so whichever end is closed first sets off the other.
type Tripwire struct{ ends [2]int }

// NewTripwire returns one that is not yet armed.
func NewTripwire() (*Tripwire, error) {
	t := new(Tripwire)
	if err := unix.Pipe2(t.ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	return t, nil
}

// Arm names the victim as kill does: a negative number is a group. The kernel
// remembers the victim itself, so a later process with its number is safe.
func (t *Tripwire) Arm(victim int) {
	for _, fd := range t.ends {
		// These fail if the victim is gone, or in a sandbox that lacks them.
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL)); err == nil {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, victim)
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
		}
	}
}

// Remove spares the victim. It does nothing to a nil Tripwire.
func (t *Tripwire) Remove() {
	if t == nil {
		return
	}
	for _, fd := range t.ends {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	}
	for _, fd := range t.ends {
		_ = unix.Close(fd)
	}
}
