//go:build linux && !dragonmp_portable

package nursery

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// DieWithParent makes a child die with the thread that starts it, where the
// system can.
func DieWithParent(sys *syscall.SysProcAttr) { sys.Pdeathsig = syscall.SIGKILL }

// WakeWithoutParent lets even a stopped child see that its parent has died.
func WakeWithoutParent(sys *syscall.SysProcAttr) { sys.Pdeathsig = syscall.SIGCONT }

// adoptOrphans makes this process the parent of any descendant that loses its own,
// so that a daemon cannot outlive the job.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func waitTargets(map[int]*Process) []int { return []int{-1} }

// adopted lists this process's children.
func adopted() (pids []int) {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return nil // there are none
	}
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// After the name come the state and the parent.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

// withAffinity runs fork with this thread on the given CPUs, which a child inherits.
func withAffinity(cpus []int, fork func() error) error {
	if len(cpus) == 0 {
		return fork()
	}
	var allowed, wanted unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for _, cpu := range cpus {
		if !allowed.IsSet(cpu) {
			return fmt.Errorf("CPU %d is not one of the %d that the job may use on this node", cpu, allowed.Count())
		}
		wanted.Set(cpu)
	}
	if err := unix.SchedSetaffinity(0, &wanted); err != nil {
		return err
	}
	defer func() { _ = unix.SchedSetaffinity(0, &allowed) }()
	return fork()
}
