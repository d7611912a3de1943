package control

import (
	"syscall"

	"dragonmp.example/internal/shm"
)

// Logs is where a process's log records go. The zero value is nowhere.
type Logs struct {
	Receiver shm.Owner // the process that has the handler, on whose node the rest are
	Inbox    shm.ID    // a channel of records; an empty message says that a descendant is detached
	Level    shm.ID    // a cell with the lowest level that the handler takes
}

// LifelineSave takes the place of SIGKILL for a process that writes a profile or its
// coverage as it ends. It does that at once, and exits with [ExitSaved].
const (
	LifelineSave = 'S'
	ExitSaved    = 128 + int(syscall.SIGKILL)
)

const (
	// EnvCPUProfile names the folder in which every child leaves a CPU profile.
	EnvCPUProfile = "DRAGONMP_CPUPROFILE"
	// EnvCoverage is the Go runtime's, for a program that was built with -cover.
	EnvCoverage = "GOCOVERDIR"
	// TestCoverageFlag is how "go test" gives a test binary that same folder.
	TestCoverageFlag = "-test.gocoverdir="
)
