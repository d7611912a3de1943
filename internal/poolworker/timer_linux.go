//go:build linux && !dragonmp_portable

package poolworker

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A killTimer has the kernel send SIGKILL, which works even if the process is
// stopped or its runtime is wedged by C code.
type killTimer struct {
	id       int32
	created  bool
	fallback goTimer // for when the kernel has no timer to give
}

// sigevent is the kernel's structure, which has 64 bytes.
type sigevent struct {
	_      uint64
	signal int32
	_      [13]int32 // zero asks for a signal to the process
}

func (t *killTimer) arm(d time.Duration) {
	if !t.created {
		event := sigevent{signal: int32(unix.SIGKILL)}
		_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&t.id)))
		t.created = errno == 0
	}
	if t.created {
		t.set(d)
	} else {
		t.fallback.arm(d)
	}
}

func (t *killTimer) disarm() {
	if t.created {
		t.set(0)
	} else {
		t.fallback.disarm()
	}
}

func (t *killTimer) set(d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(t.id), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}
