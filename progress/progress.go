// Package progress draws a progress bar for a pool's call:
//
//	bar := progress.New("resizing")
//	defer bar.Close()
//	thumbnails, err := pool.Map(ctx, p, resize, images, pool.Progress(bar.Update))
//
// It is apart from package pool so that a program with no bar links no terminal code.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// A Bar shows a count, a rate and the time left on one line of standard error. If
// that is not a terminal, it writes nothing. It is safe for concurrent use, but two
// bars that are open at once draw over each other.
type Bar struct {
	display *mpb.Progress
	line    *mpb.Bar
	began   time.Time

	mu          sync.Mutex
	done, total int
	closed      bool
}

// New starts a bar, and its clock. The caller must call [Bar.Close].
func New(label string) *Bar {
	var out io.Writer = os.Stderr
	if os.Getenv("TERM") == "dumb" { // which cannot redraw a line
		out = io.Discard
	}
	b := &Bar{display: mpb.New(mpb.WithOutput(out)), began: time.Now(), total: -1}
	// The figures are fetched for each frame, so that Update never waits for mpb.
	b.line = b.display.AddBar(0, mpb.BarFillerMiddleware(b.filler),
		mpb.PrependDecorators(decor.Name(strings.Join(strings.Fields(label), " "))),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
			done, total := b.counts()
			return describe(done, total, time.Since(b.began))
		})))
	return b
}

// Update sets how many items are done, and how many there are. With a negative
// total, as from an IMap, the bar shows only the count, the rate and the time so
// far. It does not wait for the terminal, and does nothing after Close.
func (b *Bar) Update(done, total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.done, b.total = max(done, 0), total
	}
}

// Close draws the last figures, leaves them on the screen, and waits for the bar's
// goroutines. Closing it again does nothing.
func (b *Bar) Close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.line.Abort(false)
	b.display.Wait()
}

func (b *Bar) counts() (done, total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.done, b.total
}

func (b *Bar) filler(gauge mpb.BarFiller) mpb.BarFiller {
	return mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) error {
		done, total := b.counts()
		if total < 0 {
			return nil
		}
		s.Current, s.Total, s.Completed = int64(min(done, total)), int64(total), done >= total
		return gauge.Fill(w, s)
	})
}

func describe(done, total int, elapsed time.Duration) string {
	count := fmt.Sprint(done)
	if total >= 0 {
		count += fmt.Sprint("/", total)
	}
	if done == 0 || elapsed <= 0 {
		return count + "  " + clock(elapsed.Seconds())
	}
	rate := float64(done) / elapsed.Seconds()
	if done < total {
		return fmt.Sprintf("%s  %s  %s left", count, speed(rate), clock(float64(total-done)/rate))
	}
	return fmt.Sprintf("%s  %s  %s", count, speed(rate), clock(elapsed.Seconds()))
}

func speed(perSecond float64) string {
	switch {
	case perSecond < 1:
		return fmt.Sprintf("%.1fs each", 1/perSecond)
	case perSecond < 100:
		return fmt.Sprintf("%.1f/s", perSecond)
	}
	return fmt.Sprintf("%.0f/s", perSecond)
}

// clock takes seconds because an estimate can be too long for a Duration.
func clock(seconds float64) string {
	s := int64(min(seconds, 1e15) + 0.5)
	if s < 3600 {
		return fmt.Sprintf("%d:%02d", s/60, s%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
}
