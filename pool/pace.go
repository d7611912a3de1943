package pool

import "time"

const (
	// A shipment should hold about this much work: enough that sending it costs
	// little, and little enough that another call soon gets its turn.
	shipmentWork = time.Millisecond

	// The most that is sent together unless ChunkSize asks for more.
	batchItems = 4096
	batchBytes = 1 << 20

	// chunkBytes cuts short a chunk of very large items.
	chunkBytes = 64 << 20
)

// pace decides how much work a call keeps in flight. It has no clock and does no
// I/O. Its only input is time spent inside the function: time spent waiting says
// nothing of the work, and jitter in it would look like load.
type pace struct {
	workers int
	work    time.Duration // that a shipment should hold
	chunk   int           // a shipment is a multiple of this many items
	items   int           // in the next shipment
	memory  int           // how many bytes of items may be in flight
}

func newPace(workers, chunk int, poolBytes int64) pace {
	// The rest of the memory pool is for results, and for other calls.
	return pace{workers: workers, work: shipmentWork, chunk: chunk, items: chunk, memory: int(poolBytes / 4)}
}

// allowFor makes shipments larger for workers on other nodes. Sending each takes a
// round trip, and one caller has to keep all of them fed.
func (p *pace) allowFor(remoteWorkers int) {
	p.work = min(shipmentWork*time.Duration(1+remoteWorkers), 100*shipmentWork)
}

// wantsMore allows each worker a shipment to run and one to follow it, and a
// little more so that slow items in some do not starve the rest.
func (p *pace) wantsMore(shipments, bytes int) bool {
	return shipments == 0 || shipments < 2*p.workers+2 && bytes < p.memory
}

// isFull reports whether a shipment being filled should go as it is.
func (p *pace) isFull(items, bytes int) bool {
	return items >= p.items || bytes >= min(batchBytes, p.memory/4) && items%p.chunk == 0 || bytes >= min(chunkBytes, p.memory/2)
}

// observe learns from a finished shipment. The size falls at once and grows by
// steps, as a few quick items prove little.
func (p *pace) observe(items int, computed time.Duration) {
	ideal := int(int64(p.work) * int64(items) / int64(max(computed, 1)))
	p.items = max(min(ideal, max(4*items, p.items), batchItems)/p.chunk, 1) * p.chunk
}

// pythonChunk is the chunk size of Python's Pool.map.
func pythonChunk(items, workers int) int { return max(1, (items+4*workers-1)/(4*workers)) }
