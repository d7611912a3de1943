//go:build !race

package codec

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// The race is the point of this test: it stands for another process's writes.
func TestInputChangesDuringDecode(t *testing.T) {
	original := encode(t, sampleMessage())
	data := slices.Clone(original)
	var stop atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		r := rand.New(rand.NewPCG(1, 2))
		for !stop.Load() {
			i := r.IntN(len(data))
			data[i] = byte(r.Uint32())
			stop.Load() // Keeps the compiler from dropping the store above.
			data[i] = original[i]
		}
	})
	typed, untyped := mustFor[message](t), mustFor[any](t)
	for range 5000 {
		_, _ = typed.Decode(data)
		_, _ = untyped.Decode(data)
	}
	stop.Store(true)
	wg.Wait()
}
