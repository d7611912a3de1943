package pool_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/mp"
	"dragonmp.example/pool"
)

// A callbackLog has no lock, so the race detector checks that a callback has
// finished when it is read.
type callbackLog[R any] struct {
	results []R
	errs    []error
}

func (l *callbackLog[R]) option() pool.CallOption {
	return pool.OnDone(func(result R, err error) { l.results, l.errs = append(l.results, result), append(l.errs, err) })
}

func TestOnDoneHearsOneOutcomeBeforeGetReturns(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, log := s.newPool(2), new(callbackLog[[]int])
		_, err := pool.MapAsync(s.ctx, p, square, upTo(5), log.option()).Get(s.ctx)
		require.NoError(t, err)
		_, failure := pool.MapAsync(s.ctx, p, perform, s.newStage().all(5, refuse), log.option()).Get(s.ctx)
		require.ErrorIs(t, failure, errRefused)
		require.NoError(t, p.Close())
		_, refusal := pool.Map(s.ctx, p, square, upTo(5), log.option())
		require.ErrorIs(t, refusal, mp.ErrClosed)
		require.Equal(t, &callbackLog[[]int]{[][]int{squares(5), nil, nil}, []error{nil, failure, refusal}}, log)
	})
}

func TestOnDoneFinishesBeforeCloseReturns(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st, logs := s.newPool(2), s.newStage(), make([]callbackLog[int], 50)
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		for i := range logs {
			pool.ApplyAsync([]context.Context{s.ctx, ctx}[i/49], p, perform, st.step(i, await), logs[i].option())
		}
		closed := s.closeInBackground(p)
		cancel()
		st.open()
		require.NoError(t, <-closed)
		for i, log := range logs[:49] {
			require.Equal(t, callbackLog[int]{[]int{i}, []error{nil}}, log)
		}
		require.Len(t, logs[49].errs, 1)
		require.ErrorIs(t, logs[49].errs[0], context.Canceled)
	})
}

func TestOnDoneMayStartAnotherCall(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, second := s.newPool(1), make(chan *pool.Result[int], 1)
		pool.ApplyAsync(s.ctx, p, square, 3, pool.OnDone(func(n int, _ error) { second <- pool.ApplyAsync(s.ctx, p, square, n) }))
		result, err := (<-second).Get(s.ctx)
		require.NoError(t, err)
		require.Equal(t, 81, result)
	})
}

func TestCallbacksThatDoNotFitAreRefused(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, log := s.newPool(1), new(callbackLog[int])
		_, err := pool.Map(s.ctx, p, square, upTo(1), log.option())
		require.ErrorContains(t, err, "OnDone needs a func([]int, error) here, not a func(int, error)")
		_, errs := collect(pool.IMap(s.ctx, p, square, slices.Values(upTo(1)), log.option()))
		require.ErrorContains(t, errs[0], "OnDone")
		for _, option := range []pool.CallOption{pool.OnDone[int](nil), pool.Progress(nil)} {
			_, err = pool.Apply(s.ctx, p, square, 1, option)
			require.ErrorContains(t, err, "the function is nil")
		}
		require.Empty(t, log.errs)
	})
}

func TestProgressCountsUpToTheTotal(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		var dones, totals []int
		option := pool.Progress(func(done, total int) { dones, totals = append(dones, done), append(totals, total) })
		check := func(last, total int) {
			t.Helper()
			require.IsIncreasing(t, dones)
			require.Equal(t, last, dones[len(dones)-1])
			require.Equal(t, []int{total}, slices.Compact(totals))
			dones, totals = nil, nil
		}
		_, err := pool.Map(s.ctx, p, square, upTo(5000), option)
		require.NoError(t, err)
		check(5000, 5000)

		steps := s.newStage().steps(20, map[int]act{3: refuse, 9: die})
		collect(pool.IMap(s.ctx, p, perform, slices.Values(steps), option))
		check(20, -1)

		_, err = pool.Broadcast(s.ctx, p, square, 0, option)
		require.NoError(t, err)
		check(2, 2)
	})
}

func TestProgressIsReportedWhileAnItemRuns(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		st := s.newStage()
		_, err := pool.Map(s.ctx, s.newPool(1), perform, st.steps(4, map[int]act{3: await}), pool.Progress(func(done, _ int) {
			if done == 3 {
				st.open()
			}
		}))
		require.NoError(t, err)
	})
}
