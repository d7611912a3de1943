//go:build !race

package shm

func raceRelease(ID) {}
func raceAcquire(ID) {}
