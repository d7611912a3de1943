//go:build race

package shm

import (
	"runtime"
	"unsafe"
)

// The race detector ignores memory outside Go's heap, so it cannot see that an
// object orders the goroutines that use it. These words stand in for objects.
var raceWords [4096]uint64

func raceRelease(id ID) { runtime.RaceReleaseMerge(raceWord(id)) }
func raceAcquire(id ID) { runtime.RaceAcquire(raceWord(id)) }

func raceWord(id ID) unsafe.Pointer {
	return unsafe.Pointer(&raceWords[int(id.Index)%len(raceWords)])
}
