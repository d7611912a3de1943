package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"dragonmp.example/internal/control"
	"dragonmp.example/internal/shm"
)

// ReserveSegment gives a new SharedMemory its memory.
func (s *Session) ReserveSegment(_ context.Context, h Handle, size int) error {
	file, err := s.openSegment(h, size)
	if err != nil {
		return err
	}
	return file.Close()
}

func (s *Session) openSegment(h Handle, size int) (*os.File, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if err := s.request(control.Request{Segment: &control.Segment{Object: idOf(h), Size: int64(size)}}); err != nil {
		return nil, err
	}
	refusal, fds, err := control.Receive[string](s.conn)
	switch {
	case err != nil:
		return nil, s.explainSilence(err)
	case !s.Exists(h):
		control.CloseAll(fds)
		return nil, shm.ErrFreed
	case refusal != "":
		return nil, fmt.Errorf("%w: %s", shm.ErrOutOfMemory, refusal)
	case len(fds) == 0:
		return nil, errors.New("no descriptor is free; raise ulimit -n")
	}
	return os.NewFile(uintptr(fds[0]), "shared memory"), nil
}

// ReleaseSegment tells the agent that a SharedMemory has been freed.
func (s *Session) ReleaseSegment(h Handle) error {
	return s.request(control.Request{Segment: &control.Segment{Object: idOf(h)}})
}

// MapSegment maps a SharedMemory of this node for as long as anything refers to the slice.
//
// The garbage collector follows only pointers into its own heap. So the file is
// mapped over the inside of an ordinary allocation, whose finalizer puts private
// memory back before the runtime can reuse it.
func (s *Session) MapSegment(h Handle, size int) ([]byte, error) {
	file, err := s.openSegment(h, size)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	page := os.Getpagesize()
	length := (size + page - 1) / page * page
	backing := make([]byte, length+page)
	skip := int(-uintptr(unsafe.Pointer(&backing[0])) % uintptr(page))
	overlay := func(base *byte, fd, flags int) error {
		_, err := unix.MmapPtr(fd, 0, unsafe.Add(unsafe.Pointer(base), skip), uintptr(length), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED)
		return err
	}
	restore := func(base *byte) {
		if err := overlay(base, -1, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
			// Left as it is, the runtime would put Go's own objects in shared memory.
			unrestored.Store(base, nil)
		}
	}
	if err := overlay(&backing[0], int(file.Fd()), unix.MAP_SHARED); err != nil {
		restore(&backing[0]) // a failed mapping may have removed the old one
		return nil, fmt.Errorf("mapping shared memory: %w", err)
	}
	runtime.SetFinalizer(&backing[0], restore)
	return backing[skip : skip+size : skip+size], nil
}

// unrestored keeps allocations that must never be reused.
var unrestored sync.Map
