package shm

// doomed is the hot paths' test of whether [Node.Err] has an error.
func (n *Node) doomed() bool { return n.load(nodeFate) != 0 }
