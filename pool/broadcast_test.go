package pool_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dragonmp.example/mp"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var (
	broadcastSelf = worker.Register("broadcastSelf", func(context.Context, int) (worker.Info, error) { return worker.Self(), nil })

	// broadcastDieOnce kills rank 1 if the queue has a message to take.
	broadcastDieOnce = worker.Register("broadcastDieOnce", func(_ context.Context, fuse *mp.Queue[int]) (int, error) {
		if worker.Self().Rank == 1 {
			if _, err := fuse.TryGet(); err == nil {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
		}
		return worker.Self().Rank, nil
	})
)

// pidsByRank also checks each worker's place.
func (s suite) pidsByRank(p *pool.Pool) (pids []int) {
	s.t.Helper()
	infos, err := pool.Broadcast(s.ctx, p, broadcastSelf, 0)
	require.NoError(s.t, err)
	require.Len(s.t, infos, p.Workers())
	for rank, info := range infos {
		require.Equal(s.t, []int{rank, p.Workers()}, []int{info.Rank, info.Size})
		pids = append(pids, info.PID)
	}
	return pids
}

func TestBroadcastRunsOnceOnEveryRank(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(3), s.newStage()
		pids := s.pidsByRank(p)
		require.ElementsMatch(t, s.workerPIDs(p), pids)
		for _, child := range mp.Children() {
			require.NotContains(t, pids, child.PID())
		}

		_, err := pool.Broadcast(s.ctx, p, perform, st.step(0, refuse))
		require.ErrorIs(t, err, errRefused)
		require.Len(t, st.started(), 3)

		require.NoError(t, p.Close())
		_, err = pool.Broadcast(s.ctx, p, square, 0)
		require.ErrorIs(t, err, mp.ErrClosed)
		_, err = pool.Broadcast(s.ctx, nil, square, 0)
		require.Error(t, err)
	})
}

func TestBroadcastWaitsForABusyWorker(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, busy, st := s.newPool(2), s.newStage(), s.newStage()
		pool.ApplyAsync(s.ctx, p, perform, busy.step(0, await))
		busyPID := busy.next().PID

		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		ended := make(chan error)
		broadcast := func(ctx context.Context, n int) {
			_, err := pool.Broadcast(ctx, p, perform, st.step(n, succeed))
			ended <- err
		}
		go broadcast(ctx, 1)
		require.NotEqual(t, busyPID, st.next().PID)
		cancel()
		require.ErrorIs(t, <-ended, context.Canceled)

		go broadcast(s.ctx, 2)
		require.NotEqual(t, busyPID, st.next().PID)
		busy.open()
		require.NoError(t, <-ended)
		require.Equal(t, start{2, busyPID}, st.next(), "the cancelled one must not run")
	})
}

func TestBroadcastThatCostsAWorker(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, fuse := s.newPool(3), newQueue[int](s)
		before := s.pidsByRank(p)
		require.NoError(t, fuse.TryPut(0))
		_, err := pool.Broadcast(s.ctx, p, broadcastDieOnce, fuse)
		requireItemError(t, err, 1)
		require.Equal(t, before[1], requireKilled(t, err))
		after := s.pidsByRank(p)
		require.Equal(t, []int{before[0], before[2]}, []int{after[0], after[2]})

		require.NoError(t, fuse.TryPut(0))
		ranks, err := pool.Broadcast(s.ctx, p, broadcastDieOnce, fuse, pool.Retries(1))
		require.NoError(t, err)
		require.Equal(t, upTo(3), ranks)

		_, err = pool.Broadcast(s.ctx, p, nap, time.Hour, pool.Timeout(time.Millisecond))
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestBroadcastReachesWorkersThatRetire(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2, pool.MaxTasksPerWorker(1))
		for range 3 {
			s.pidsByRank(p)
		}
	})
}

func TestBroadcastOfALargeArgumentToManyWorkers(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		arg := pattern(3 << 20)
		results, err := pool.Broadcast(s.ctx, s.newPool(6), echo, arg)
		require.NoError(t, err)
		for _, result := range results {
			require.True(t, string(arg) == string(result))
		}
	})
}
