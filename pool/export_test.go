package pool

// HideWorker puts a seat back to where its supervisor has started a worker but has not
// heard so, and returns the supervisor's next step.
func HideWorker(p *Pool, rank int) (hear func()) {
	s := p.allCrews()[0].seats[rank]
	process := s.process.Swap(nil)
	return func() { s.occupy(process) }
}
