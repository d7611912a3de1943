//go:build !linux || dragonmp_portable

package nursery

import (
	"errors"
	"maps"
	"slices"
	"syscall"
)

// DieWithParent does nothing here.
func DieWithParent(*syscall.SysProcAttr) {}

// WakeWithoutParent does nothing here.
func WakeWithoutParent(*syscall.SysProcAttr) {}

// A Tripwire does nothing here.
type Tripwire struct{}

// NewTripwire never fails here.
func NewTripwire() (*Tripwire, error) { return new(Tripwire), nil }

// Arm does nothing here.
func (*Tripwire) Arm(int) {}

// Remove does nothing here.
func (*Tripwire) Remove() {}

func adoptOrphans() {}

// waitTargets names each child, so as not to reap one that os/exec started.
func waitTargets(running map[int]*Process) []int { return slices.Collect(maps.Keys(running)) }

func adopted() []int { return nil }

func withAffinity(cpus []int, fork func() error) error {
	if len(cpus) > 0 {
		return errors.New("this system cannot tie a process to CPUs; leave out the Affinity option")
	}
	return fork()
}
