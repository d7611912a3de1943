package pool_test

import (
	"bytes"
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dragonmp.example/pool"
)

func TestGetThatGivesUpLeavesItsTaskRunning(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		result := pool.ApplyAsync(s.ctx, p, perform, st.step(7, await))
		st.next()
		short, cancel := context.WithTimeout(s.ctx, time.Millisecond)
		defer cancel()
		_, err := result.Get(short)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.False(t, isDone(result))

		st.open()
		<-result.Done()
		n, err := result.Get(short)
		require.NoError(t, err, "an outcome that is known needs no waiting")
		require.Equal(t, 7, n)
	})
}

func TestAsyncErrorReachesItsResult(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		_, err := pool.ApplyAsync(s.ctx, p, perform, st.step(0, refuse)).Get(s.ctx)
		require.ErrorIs(t, err, errRefused)
		_, err = pool.MapAsync(s.ctx, p, perform, st.steps(3, map[int]act{2: refuse})).Get(s.ctx)
		requireItemError(t, err, 2)
	})
}

func TestApplyAsyncKeepsOrder(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		for _, item := range st.steps(500, nil) {
			pool.ApplyAsync(s.ctx, p, perform, item)
		}
		require.NoError(t, p.Close())
		require.Equal(t, upTo(500), st.started())
	})
}

func TestManyOutstandingCalls(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(2), s.newStage()
		pool.MapAsync(s.ctx, p, perform, st.all(2, await))
		st.nextPIDs(2)

		before := runtime.NumGoroutine()
		results := make([]*pool.Result[int], 2000)
		for i := range results {
			results[i] = pool.ApplyAsync(s.ctx, p, square, i)
		}
		require.Less(t, runtime.NumGoroutine()-before, 100)

		st.open()
		for i, result := range results {
			n, err := result.Get(s.ctx)
			require.NoError(t, err)
			require.Equal(t, i*i, n)
		}
	})
}

func TestApplyAsyncCopiesItsArgument(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		for _, item := range st.all(50, await) {
			pool.ApplyAsync(s.ctx, p, perform, item)
		}
		data := pattern(1 << 20)
		result := pool.ApplyAsync(s.ctx, p, echo, data)
		clear(data)
		st.open()
		got, err := result.Get(s.ctx)
		require.NoError(t, err)
		require.True(t, bytes.Equal(pattern(1<<20), got))
	})
}

func TestCancelledAsyncCallsNeverRun(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		pool.ApplyAsync(s.ctx, p, perform, st.step(0, await))
		st.next()

		ctx, cancel := context.WithCancel(s.ctx)
		var results []*pool.Result[int]
		for _, item := range st.steps(50, nil) {
			results = append(results, pool.ApplyAsync(ctx, p, perform, item))
		}
		pool.ApplyAsync(s.ctx, p, perform, st.step(99, succeed))
		cancel()
		for _, result := range results {
			_, err := result.Get(s.ctx)
			require.ErrorIs(t, err, context.Canceled)
		}
		st.open()
		require.NoError(t, p.Close())
		require.Equal(t, []int{99}, st.started())
	})
}

func TestApplyAsyncDoesNotWaitForAnotherProgramsWorkers(t *testing.T) {
	greet := external[string, string](t, "greet")
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(1), s.newStage()
		for _, item := range st.all(50, await) {
			pool.ApplyAsync(s.ctx, p, perform, item)
		}
		got, err := pool.ApplyAsync(s.ctx, p, greet, "you").Get(s.ctx)
		require.NoError(t, err)
		require.Equal(t, "hello, you", got)
	})
}
