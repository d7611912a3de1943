package clusteragent

import (
	"errors"
	"sync"
	"syscall"

	"dragonmp.example/internal/overlay"
)

// A printer sends a node's output one piece at a time, so that a single number lets
// the launcher tell a piece that was sent again.
type printer struct {
	vertex *overlay.Vertex
	mu     sync.Mutex
	serial uint64
}

// An output is one of the launcher's streams.
type output struct {
	*printer
	stderr bool
}

func (o output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.serial++
	_, err := o.vertex.Ask(overlay.Message{Output: &overlay.Output{Stderr: o.stderr, Lines: p, Serial: o.serial}})
	switch {
	case err == nil:
		return len(p), nil
	case errors.Is(err, overlay.ErrClosed) || err.Error() == syscall.EPIPE.Error():
		return 0, syscall.EPIPE
	}
	return 0, err
}
