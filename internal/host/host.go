// Package host reports what this machine can supply to the calling process,
// taking its cgroups into account. All functions are safe for concurrent use.
package host

import (
	"errors"
	"fmt"

	"github.com/shirou/gopsutil/v3/mem"
)

// CPUs returns how many CPUs this process may use: the lower of its affinity
// and its cgroup's quota, rounded up, and at least 1. It ignores GOMAXPROCS,
// which in a worker says nothing about the node.
func CPUs() int {
	return max(1, ownCgroups().limitCPUs(affinity()))
}

// Memory is an amount of memory in bytes, and how much of it can still be
// allocated without swapping.
type Memory struct{ Total, Available int64 }

// ReadMemory returns the machine's memory, lowered to the limit and the headroom
// of this process's cgroup. Page cache that the kernel can drop is available;
// shared memory is not.
func ReadMemory() (Memory, error) {
	vm, err := mem.VirtualMemory()
	if err != nil {
		return Memory{}, fmt.Errorf("reading the node's memory: %w", err)
	}
	if vm.Total == 0 { // gopsutil takes an unreadable file for an empty one
		return Memory{}, errors.New("reading the node's memory: /proc/meminfo gives no total; is /proc mounted?")
	}
	return ownCgroups().readMemory(Memory{Total: int64(vm.Total), Available: int64(vm.Available)})
}

// ResidentBytes returns the resident memory of a process, including the shared
// memory that it has touched.
func ResidentBytes(pid int) (int64, error) {
	n, err := residentBytes(pid)
	if err != nil {
		return 0, fmt.Errorf("reading the memory of process %d: %w", pid, err)
	}
	return n, nil
}
