//go:build amd64 || arm64

package shm

// pause tells the CPU that this is a spin loop.
func pause()

// prefetch starts to fetch a cache line for writing. Any address is safe.
func prefetch(address uintptr)
