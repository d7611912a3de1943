package shm

// Lost reports whether the job has lost another node.
func (n *Node) Lost(node uint32) bool {
	return node < MaxNodes && n.load(lostWord(node))&lostBit(node) != 0
}

// MarkLost records the loss of another node, and makes every waiter look again.
// Only the agent calls it.
func (n *Node) MarkLost(node uint32) {
	n.setBits(lostWord(node), lostBit(node))
	n.wakeEveryone()
}

// MaxNodes is how many a job can have.
const MaxNodes = (slotsStart - lostNodes) * 8

func lostWord(node uint32) uint64 { return lostNodes + uint64(node)/64*8 }
func lostBit(node uint32) uint64  { return 1 << (node % 64) }
