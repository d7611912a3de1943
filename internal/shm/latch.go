package shm

// A latch is the offset of a lock that is held for the length of one operation.
// Its word is an object's generation in the high half and the holder's slot in
// the low half, so taking it also proves that the object still exists. Its
// signal follows it.
type latch uint64

// latchSpins covers a holder that is running. One that is not is waited for.
const latchSpins = 100

func (l latch) signal() signal { return signal(l + 8) }

// acquire returns ErrWouldBlock if the latch stays held, and ErrFreed if its
// generation has passed.
func (n *Node) acquire(l latch, generation uint32) error {
	free := uint64(generation) << 32
	if n.cas(uint64(l), free, free|n.slot) {
		return nil
	}
	for range latchSpins {
		switch word := n.load(uint64(l)); {
		case word>>32 != uint64(generation):
			return ErrFreed
		case word == free && n.cas(uint64(l), free, free|n.slot):
			return nil
		}
		pause()
	}
	if uint64(uint32(n.load(uint64(l)))) >= n.load(nodeSlotsUsed) {
		return ErrDamaged // no process would ever release it
	}
	return ErrWouldBlock
}

func (n *Node) release(l latch, generation uint32) {
	n.store(uint64(l), uint64(generation)<<32)
	n.notify(l.signal())
}

// heldBy reports whether the process in slot holds l, and l's generation.
func (n *Node) heldBy(l latch, slot uint64) (uint32, bool) {
	word := n.load(uint64(l))
	return uint32(word >> 32), word&(1<<32-1) == slot
}
