package shm

// doomed is the hot paths' test of whether [Node.Err] has an error.
func (n *Node) doomed() bool { return n.load(nodeFate) != 0 }

// Doom makes every call on the node fail from now on, waiting ones included.
func (n *Node) Doom(f Fate) {
	n.cas(nodeFate, 0, uint64(f))
	n.wakeEveryone()
}

// Err returns the error of a doomed node, or nil.
func (n *Node) Err() error {
	if f := n.load(nodeFate); f != 0 {
		return Fate(f).Err()
	}
	return nil
}
