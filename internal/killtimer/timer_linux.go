//go:build linux && !dragonmp_portable

package killtimer

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Timer has the kernel send SIGKILL, which works even if the process is
// stopped or its runtime is wedged by C code.
type Timer struct {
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

// Arm sets the deadline, in place of any earlier one.
func (t *Timer) Arm(d time.Duration) {
	if !t.created {
		event := sigevent{signal: int32(unix.SIGKILL)}
		_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&t.id)))
		if t.created = errno == 0; t.created {
			t.fallback.Disarm() // it may have had the last deadline
		}
	}
	if t.created {
		t.set(max(d, 1)) // 0 would disarm it
	} else {
		t.fallback.Arm(d)
	}
}

// Disarm removes the deadline.
func (t *Timer) Disarm() {
	if t.created {
		t.set(0)
	} else {
		t.fallback.Disarm()
	}
}

func (t *Timer) set(d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(t.id), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// Close removes the deadline, and gives the kernel its timer back.
func (t *Timer) Close() {
	if t.created {
		_, _, _ = unix.RawSyscall(unix.SYS_TIMER_DELETE, uintptr(t.id), 0, 0)
		t.created = false
	}
	t.fallback.Close()
}
