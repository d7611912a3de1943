package poolworker

import (
	"errors"
	"time"

	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

const (
	memoryPatience   = time.Second
	longestMemoryNap = 20 * time.Millisecond
)

// Patience paces the attempts to send something while the memory pool is full.
// What fills it is often other items and results, which are about to be read.
type Patience struct{ nap, waited time.Duration }

// Wait reports whether to try again after err, and if so first waits a little.
// It gives up at once on a size that can never fit, and otherwise after a second.
func (p *Patience) Wait(s *session.Session, err error, size int) bool {
	if !errors.Is(err, shm.ErrOutOfMemory) || int64(size) >= s.Settings.UserPool.Bytes || p.waited >= memoryPatience {
		return false
	}
	p.nap = min(2*p.nap+100*time.Microsecond, longestMemoryNap)
	p.waited += p.nap
	time.Sleep(p.nap)
	return true
}

// Renew starts the second again, when memory is sure to come free.
func (p *Patience) Renew() { p.waited = 0 }
