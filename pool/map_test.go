package pool_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

type factors struct{ X, Y int }

var (
	multiply = worker.Register("multiply", func(_ context.Context, f factors) (int, error) { return f.X * f.Y, nil })
	readFile = worker.Register("readFile", func(_ context.Context, path string) ([]byte, error) { return os.ReadFile(path) })
	explode  = worker.Register("explode", func(_ context.Context, message string) (int, error) { panic(message) })
	complain = worker.Register("complain", func(_ context.Context, length int) (int, error) {
		return 0, fmt.Errorf("%w%s", errRefused, strings.Repeat("!", length))
	})
)

func TestApply(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		product, err := pool.Apply(s.ctx, p, multiply, factors{6, 7})
		require.NoError(t, err)
		require.Equal(t, 42, product)

		pid, err := pool.Apply(s.ctx, p, getPID, 0)
		require.NoError(t, err)
		require.Contains(t, s.workerPIDs(p), pid)
		require.NotEqual(t, os.Getpid(), pid)
	})
}

func TestMapKeepsOrder(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(3)
		for _, n := range []int{1, 10, 101, 20_000} {
			for _, chunk := range []pool.CallOption{{}, pool.ChunkSize(1), pool.ChunkSize(7), pool.ChunkSize(1 << 30)} {
				results, err := pool.Map(s.ctx, p, square, upTo(n), chunk)
				require.NoError(t, err)
				require.Equal(t, squares(n), results)
			}
		}
	})
}

func TestMapOverStructs(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		var items []factors
		for i := range 100 {
			items = append(items, factors{i, i})
		}
		results, err := pool.Map(s.ctx, p, multiply, items, pool.ChunkSize(20))
		require.NoError(t, err)
		require.Equal(t, squares(100), results)

		results, err = pool.MapAsync(s.ctx, p, multiply, items).Get(s.ctx)
		require.NoError(t, err)
		require.Equal(t, squares(100), results)
	})
}

func TestEmptyInput(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		for _, chunk := range []pool.CallOption{{}, pool.ChunkSize(3)} {
			results, err := pool.Map(s.ctx, p, square, nil, chunk)
			require.NoError(t, err)
			require.Empty(t, results)

			results, err = pool.MapAsync(s.ctx, p, square, nil, chunk).Get(s.ctx)
			require.NoError(t, err)
			require.Empty(t, results)

			results, _ = collect(pool.IMap(s.ctx, p, square, slices.Values(upTo(0)), chunk))
			require.Empty(t, results)
			results, _ = collect(pool.IMapUnordered(s.ctx, p, square, slices.Values(upTo(0)), chunk))
			require.Empty(t, results)
		}
	})
}

func TestErrorsKeepTheirIdentity(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		before := s.workerPIDs(p)

		_, err := pool.Map(s.ctx, p, perform, s.newStage().steps(10, map[int]act{7: refuse}))
		requireItemError(t, err, 7)
		require.ErrorIs(t, err, errRefused)
		require.EqualError(t, err, "pool: item 7: refused")

		_, err = pool.Apply(s.ctx, p, readFile, t.TempDir()+"/missing")
		require.ErrorIs(t, err, fs.ErrNotExist)

		_, err = pool.Apply(s.ctx, p, explode, "boom")
		var thrown *worker.PanicError
		require.ErrorAs(t, err, &thrown)
		require.Equal(t, "boom", thrown.Value)
		require.Contains(t, thrown.Stack, "map_test.go")

		require.Equal(t, before, s.workerPIDs(p))
	})
}

func TestMapAfterAFailure(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st, trigger := s.newPool(2), s.newStage(), s.newStage()
		items := append([]step{trigger.step(0, hang)}, st.all(20, await)...)
		result := pool.MapAsync(s.ctx, p, perform, items, pool.ChunkSize(1))
		running := st.next()
		kill(t, trigger.next().PID)

		if s.strategy == pool.Native {
			_, err := result.Get(s.ctx)
			requireItemError(t, err, 0)
			for st.cancelled() != running.N {
			}
			require.NoError(t, p.Close())
			require.LessOrEqual(t, len(st.started()), 1, "only the replacement may have begun another item")
			return
		}
		st.next() // on the replacement
		require.False(t, isDone(result))
		st.open()
		_, err := result.Get(s.ctx)
		requireItemError(t, err, 0)
		require.Len(t, st.started(), 18)
	})
}

// A node gets several batches at once, whose round trips may end in any order.
func TestTheFirstItemIsAmongTheFirstToStart(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		for range 40 {
			st := s.newStage()
			result := pool.MapAsync(s.ctx, p, perform, st.all(6, await), pool.ChunkSize(1))
			first := []int{st.next().N, st.next().N}
			st.open()
			_, err := result.Get(s.ctx)
			require.NoError(t, err)
			require.Contains(t, first, 0)
		}
	})
}

func TestNativeMapReportsAnErrorAheadOfItsChunk(t *testing.T) {
	s := suite{t, testenv.Context(t), pool.Native}
	items := s.newStage().all(10, await)
	items[0].Act = refuse
	_, err := pool.Map(s.ctx, s.newPool(1), perform, items, pool.ChunkSize(10))
	require.ErrorIs(t, err, errRefused)
}

func TestLargeErrorsDoNotJamClose(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		_, err := pool.Map(s.ctx, p, complain, slices.Repeat([]int{1 << 20}, 8))
		require.ErrorIs(t, err, errRefused)
		require.Greater(t, len(err.Error()), 1<<20)
		require.NoError(t, p.Close())
	})
}

func TestNativeWorkersTakeOverASlowChunk(t *testing.T) {
	s := suite{t, testenv.Context(t), pool.Native}
	p, st := s.newPool(2), s.newStage()
	result := pool.MapAsync(s.ctx, p, perform, st.steps(50, map[int]act{3: await}), pool.ChunkSize(50))
	st.nextPIDs(50)
	require.False(t, isDone(result))
	st.open()
	results, err := result.Get(s.ctx)
	require.NoError(t, err)
	require.Equal(t, upTo(50), results)
	require.Empty(t, st.started())
}

func TestPatchedUsesPythonsChunks(t *testing.T) {
	s := suite{t, testenv.Context(t), pool.Patched}
	p, st := s.newPool(2), s.newStage()
	pool.MapAsync(s.ctx, p, perform, st.all(33, await))
	require.ElementsMatch(t, []int{0, 5}, []int{st.next().N, st.next().N})
}

func TestConcurrentCallsGetTheirOwnResults(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		var calls errgroup.Group
		for factor := range 8 {
			calls.Go(func() error {
				var items []factors
				var want []int
				for i := range 1000 {
					items, want = append(items, factors{factor, i}), append(want, factor*i)
				}
				got, err := pool.Map(s.ctx, p, multiply, items, pool.ChunkSize(factor+1))
				if err == nil && !slices.Equal(want, got) {
					err = fmt.Errorf("call %d got %v", factor, got)
				}
				return err
			})
		}
		require.NoError(t, calls.Wait())
	})
}

func TestACallGetsItsTurnBesideAnEndlessOne(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		var other *pool.Result[[]int]
		for _, err := range pool.IMap(s.ctx, p, square, naturals(nil)) {
			require.NoError(t, err)
			if other == nil {
				other = pool.MapAsync(s.ctx, p, square, upTo(100))
			} else if isDone(other) {
				break
			}
		}
		results, err := other.Get(s.ctx)
		require.NoError(t, err)
		require.Equal(t, squares(100), results)
	})
}
