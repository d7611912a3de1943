package pool

// A backlog is shipments that wait to be sent. A full memory pool can split one chunk
// into a million of them, so no step may cost as much as there are.
type backlog struct {
	first, last *shipment
	items       int
}

func (b *backlog) pushBack(s *shipment) {
	if b.first == nil {
		b.first = s
	} else {
		b.last.behind = s
	}
	b.last, b.items = s, b.items+s.len()
}

func (b *backlog) pushFront(s *shipment) {
	if b.first == nil {
		b.last = s
	}
	s.behind, b.first, b.items = b.first, s, b.items+s.len()
}

// pop returns the first shipment, or nil.
func (b *backlog) pop() *shipment {
	s := b.first
	if s != nil {
		b.first, s.behind, b.items = s.behind, nil, b.items-s.len()
	}
	return s
}
