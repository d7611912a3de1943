package shm

import "sync/atomic"

// fence keeps every access before it ahead of every access after it, as other
// processes see them. It is for words that are written with put or read with get
// while another process looks at them without the latch.
//
// On arm64 a store holds back only what came before it and a load only what comes
// after, but the two never change places.
func fence() {
	var word atomic.Uint64
	word.Store(0)
	word.Load()
}

// StillExists is [Node.Exists] for a caller that has been reading the object's
// memory with no latch. If it reports true, what was read was the object's.
func (n *Node) StillExists(id ID) bool {
	fence()
	return n.Exists(id)
}
