//go:build linux && !dragonmp_portable

package agent

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"dragonmp.example/internal/control"
)

const monitorInterval = 500 * time.Millisecond

// newAddress is in the abstract namespace, so there is no file to leave behind.
func newAddress() (address, dir string, err error) {
	return "@dragonmp-" + uniqueName(), "", nil
}

// ownProgram and programOf still find a program that has been rebuilt or removed.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

func programOf(pid int, fallback string) string {
	path := "/proc/" + strconv.Itoa(pid) + "/exe"
	if _, err := os.Stat(path); err != nil {
		return fallback
	}
	return path
}

// SetProcessName sets the name that top shows, which would otherwise be "exe".
func SetProcessName(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// DieWithParent makes a child die with the thread that starts it, where the
// system can.
func DieWithParent(sys *syscall.SysProcAttr) { sys.Pdeathsig = syscall.SIGKILL }

// wakeWithoutParent lets even a stopped child see that the agent has died.
func wakeWithoutParent(sys *syscall.SysProcAttr) { sys.Pdeathsig = syscall.SIGCONT }

// adoptOrphans makes the agent the parent of any descendant that loses its own,
// so that a daemon cannot outlive the job.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func waitTargets(map[int]*process) []int { return []int{-1} }

// adopted lists the agent's children.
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

// watchProcess calls died when a process that is not the agent's child ends. It
// returns a way to kill it, and a way to stop watching.
func watchProcess(pid int, conn *control.Conn, died func()) (kill, forget func()) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return killWhileConnected(pid, conn), nil
	}
	_ = unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "pidfd")
	raw, _ := file.SyscallConn() // fails only for a nil file
	go func() {
		err := raw.Read(func(fd uintptr) bool {
			for {
				ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				if err == nil {
					return ready > 0
				}
			}
		})
		if err == nil {
			died()
		}
	}()
	kill = func() {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) })
	}
	return kill, func() { _ = file.Close() }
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
