package pool_test

import (
	"bytes"
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/mp"
	"dragonmp.example/pool"
)

// naturals is an endless input. It counts what it yields in read, unless that is nil.
func naturals(read *atomic.Int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; ; i++ {
			if read != nil {
				read.Add(1)
			}
			if !yield(i) {
				return
			}
		}
	}
}

func receiveAll[T any](c <-chan T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for v := range c {
			if !yield(v) {
				return
			}
		}
	}
}

func TestIMapYieldsEveryResult(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(3)
		for _, n := range []int{10, 1000, 10_000} {
			for _, chunk := range []pool.CallOption{{}, pool.ChunkSize(100)} {
				results, errs := collect(pool.IMap(s.ctx, p, square, slices.Values(upTo(n)), chunk))
				require.Empty(t, errs)
				require.Equal(t, squares(n), results)

				results, errs = collect(pool.IMapUnordered(s.ctx, p, square, slices.Values(upTo(n)), chunk))
				require.Empty(t, errs)
				slices.Sort(results)
				require.Equal(t, squares(n), results)
			}
		}
	})
}

func TestIMapYieldsErrorsInPlace(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		items := s.newStage().steps(6, map[int]act{1: refuse, 5: refuse})
		results, errs := collect(pool.IMap(s.ctx, s.newPool(2), perform, slices.Values(items), pool.ChunkSize(4)))
		require.Equal(t, []int{0, 0, 2, 3, 4, 0}, results)
		require.Len(t, errs, 2)
		for _, i := range []int{1, 5} {
			requireItemError(t, errs[i], i)
			require.ErrorIs(t, errs[i], errRefused)
		}
	})
}

func TestIMapDoesNotHoldResultsBehindALaterItem(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		// The last to start is held. Under NATIVE a worker that is delayed leaves its batch for
		// a later one, so that need not be the last item.
		const items = 300
		st.admit(items - 1)
		held := 0
		for n, err := range pool.IMap(s.ctx, p, perform, slices.Values(st.all(items, await))) {
			require.NoError(t, err)
			if n == 0 {
				for range items {
					held = st.next().N
				}
			}
			if n == held-1 {
				st.open()
			}
		}
	})
}

func TestOneSlowItemIdlesNoWorker(t *testing.T) {
	const n = 1000
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(2), s.newStage()
		ordered := make(chan []int, 1)
		go func() {
			results, _ := collect(pool.IMap(s.ctx, p, perform, slices.Values(st.steps(n, map[int]act{0: await}))))
			ordered <- results
		}()
		st.nextPIDs(n)
		st.open()
		require.Equal(t, upTo(n), <-ordered)

		st = s.newStage()
		var unordered []int
		for result, err := range pool.IMapUnordered(s.ctx, p, perform, slices.Values(st.steps(n, map[int]act{0: await}))) {
			require.NoError(t, err)
			if unordered = append(unordered, result); len(unordered) == n-1 {
				st.open()
			}
		}
		require.Equal(t, 0, unordered[n-1])
	})
}

func TestIMapReadsABoundedDistanceAhead(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		var read atomic.Int64
		var consumed, farthest int64
		for _, err := range pool.IMap(s.ctx, p, square, naturals(&read)) {
			require.NoError(t, err)
			if consumed == 0 {
				// While the consumer is held up by this, the input has time to run away.
				_, err := pool.Map(s.ctx, p, square, upTo(50_000))
				require.NoError(t, err)
			}
			farthest = max(farthest, read.Load()-consumed)
			if consumed++; consumed == 30_000 {
				break
			}
		}
		require.Less(t, farthest, int64(5000))
	})
}

func TestIMapDoesNotWaitToFillAChunk(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		// Each item is given only once the one before has come back.
		input := make(chan int, 1)
		input <- 0
		var results []int
		for result, err := range pool.IMap(s.ctx, s.newPool(2), square, receiveAll(input), pool.ChunkSize(100)) {
			require.NoError(t, err)
			if results = append(results, result); len(results) < 200 {
				input <- len(results)
			} else {
				close(input)
			}
		}
		require.Equal(t, squares(200), results)
	})
}

func TestIMapInputMayReuseItsBuffer(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		for _, size := range []int{8, 256 << 10} {
			input := func(yield func([]byte) bool) {
				buffer := make([]byte, size)
				for i := range 40 {
					copy(buffer, bytes.Repeat([]byte{byte(i)}, size))
					if !yield(buffer) {
						return
					}
				}
			}
			results, errs := collect(pool.IMap(s.ctx, p, echo, input, pool.ChunkSize(4)))
			require.Empty(t, errs)
			require.Len(t, results, 40)
			for i, result := range results {
				require.Equal(t, size, bytes.Count(result, []byte{byte(i)}))
			}
		}
	})
}

func TestIMapInputThatFails(t *testing.T) {
	input := func(yield func(int, error) bool) {
		for i := range 10 {
			if !yield(i, nil) {
				return
			}
		}
		yield(0, io.ErrUnexpectedEOF)
	}
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		results, errs := collect(pool.IMapErr(s.ctx, p, square, input, pool.ChunkSize(4)))
		require.Equal(t, append(squares(10), 0), results)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[10], io.ErrUnexpectedEOF)

		results, errs = collect(pool.IMapUnorderedErr(s.ctx, p, square, input, pool.ChunkSize(4)))
		require.ElementsMatch(t, append(squares(10), 0), results)
		require.Len(t, errs, 1)
		for err := range maps.Values(errs) {
			requireItemError(t, err, 10)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		}
	})
}

func TestIMapInputThatPanics(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		input := func(yield func(int) bool) {
			if yield(2) && yield(3) {
				panic("bad input")
			}
		}
		var results []int
		require.PanicsWithValue(t, "bad input", func() {
			for result := range pool.IMap(s.ctx, p, square, input) {
				results = append(results, result)
			}
		})
		require.Equal(t, []int{4, 9}, results)
		require.NoError(t, p.Close())
	})
}

func TestLeavingIMapWithABlockedInput(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(2), s.newStage()
		blocked, unblock, wanted := make(chan struct{}), make(chan struct{}), make(chan bool)
		input := func(yield func(step) bool) {
			if yield(st.step(0, succeed)) && yield(st.step(1, await)) {
				close(blocked)
				<-unblock
				wanted <- yield(st.step(2, succeed))
			}
		}
		for _, err := range pool.IMap(s.ctx, p, perform, input) {
			require.NoError(t, err)
			st.nextPIDs(2)
			<-blocked
			break
		}
		require.Equal(t, 1, st.cancelled())
		require.NoError(t, p.Close())
		close(unblock)
		require.False(t, <-wanted)
		require.Empty(t, st.started())
	})
}

func TestIMapEndsWithItsContextOrItsPool(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		interrupt := func(ctx context.Context, stop func()) error {
			input := make(chan int, 1)
			defer close(input)
			input <- 1
			var errs []error
			for _, err := range pool.IMap(ctx, p, square, receiveAll(input)) {
				errs = append(errs, err)
				stop()
			}
			require.Len(t, errs, 2)
			require.NoError(t, errs[0])
			return errs[1]
		}
		ctx, cancel := context.WithCancel(s.ctx)
		require.ErrorIs(t, interrupt(ctx, cancel), context.Canceled)
		require.ErrorIs(t, interrupt(s.ctx, func() { require.NoError(t, p.Terminate()) }), mp.ErrClosed)
	})
}

func TestIMapsChain(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, q := s.newPool(2), newQueue[step](s)
		for _, item := range s.newStage().steps(5000, map[int]act{3: refuse}) {
			require.NoError(t, q.Put(s.ctx, item))
		}
		require.NoError(t, q.Close())

		results, errs := collect(pool.IMapErr(s.ctx, p, square, pool.IMapErr(s.ctx, p, perform, q.All(s.ctx))))
		want := squares(5000)
		want[3] = 0
		require.Equal(t, want, results)
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[3], errRefused)
	})
}

func TestCloseLetsAnIMapFinish(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		var closed <-chan error
		var results []int
		for result, err := range pool.IMap(s.ctx, p, square, slices.Values(upTo(10_000))) {
			require.NoError(t, err)
			if results = append(results, result); closed == nil {
				closed = s.closeInBackground(p)
			}
		}
		require.Equal(t, squares(10_000), results)
		require.NoError(t, <-closed)
	})
}

func TestCloseInsideAnIMapLoop(t *testing.T) {
	eachStrategyInParallel(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		var last error
		for result, err := range pool.IMap(s.ctx, p, square, naturals(nil)) {
			if last = err; err == nil && result == 0 {
				require.NoError(t, p.Close())
			}
		}
		require.ErrorIs(t, last, mp.ErrClosed)
	})
}
