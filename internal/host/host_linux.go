package host

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// The mount table can run to thousands of lines, so it is read once. Membership
// is read on every call, since a running process can be moved.
var mountCache struct {
	once   sync.Once
	mounts []mount
}

func ownCgroups() cgroups {
	root := files{os.DirFS("/")}
	mountCache.once.Do(func() { mountCache.mounts = readMounts(root) })
	return cgroups{root, mountCache.mounts}
}

func affinity() int {
	// Pid 0 would mean whichever thread runs this goroutine.
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(os.Getpid(), &set); err != nil {
		return runtime.NumCPU() // the machine has more CPUs than a CPUSet holds
	}
	return set.Count()
}

func residentBytes(pid int) (int64, error) {
	statm, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(statm))
	if len(fields) < 2 {
		return 0, fmt.Errorf("unexpected statm %q", statm)
	}
	pages, err := strconv.ParseInt(fields[1], 10, 64)
	return pages * int64(os.Getpagesize()), err
}
