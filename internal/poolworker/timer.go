package poolworker

import (
	"sync"
	"time"
)

// A goTimer kills this process after a time, if the Go runtime still runs then.
type goTimer struct {
	mu    sync.Mutex
	timer *time.Timer
}

func (t *goTimer) arm(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.timer == timer {
			killSelf()
		}
	})
	t.timer = timer
}

func (t *goTimer) disarm() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}
