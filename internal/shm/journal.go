package shm

// A journal makes a change of several words atomic against death. It is a count
// followed by (offset, old value) pairs, and belongs to a latch.
type journal struct {
	n        *Node
	at       uint64
	capacity uint64
}

// set changes a word, having recorded how to change it back. It is not inlined
// so that the compiler cannot merge the stores of two calls.
//
//go:noinline
func (j journal) set(at, v uint64) {
	n := j.n
	old := n.get(at)
	if old == v {
		return
	}
	count := n.get(j.at)
	check(count < j.capacity)
	entry := j.at + 8 + count*16
	n.put(entry, at)
	n.put(entry+8, old)
	n.put(j.at, count+1)
	n.put(at, v)
}

func (j journal) add(at uint64, delta int64) { j.set(at, j.n.get(at)+uint64(delta)) }

// commit makes the changes final, with one store.
func (j journal) commit() {
	if j.n.get(j.at) != 0 {
		j.n.store(j.at, 0)
	}
}

// undo takes back the uncommitted changes, newest first. It can be repeated
// from any point.
func (j journal) undo() {
	n := j.n
	for count := min(n.get(j.at), j.capacity); count > 0; count-- {
		entry := j.at + 8 + (count-1)*16
		if at := n.get(entry); at >= tableState && at < uint64(len(n.data)) {
			n.store(at, n.get(entry+8))
		}
	}
	j.commit()
}
