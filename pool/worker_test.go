package pool_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var reportPID = worker.Register("reportPID", func(ctx context.Context, q *mp.Queue[int]) (struct{}, error) {
	return struct{}{}, q.Put(ctx, os.Getpid())
})

// A permit has an initializer report its pid, and then wait to hear whether to
// succeed. Once Answers is closed, it fails.
type permit struct {
	Births  *mp.Queue[int]
	Answers *mp.Queue[bool]
}

var askPermit = worker.Register("askPermit", func(ctx context.Context, p permit) (struct{}, error) {
	if err := p.Births.Put(ctx, os.Getpid()); err != nil {
		return struct{}{}, err
	}
	if granted, _ := p.Answers.Get(ctx); !granted {
		return struct{}{}, errRefused
	}
	return struct{}{}, nil
})

func (s suite) newPermit(answers ...bool) permit {
	p := permit{newQueue[int](s), newQueue[bool](s)}
	for _, answer := range answers {
		require.NoError(s.t, p.Answers.Put(s.ctx, answer))
	}
	return p
}

func TestInitializerRunsOnceInEachWorker(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		births := newQueue[int](s)
		p := s.newPool(3, pool.Initializer(reportPID, births))
		initialized := drain(s, births)
		require.ElementsMatch(t, initialized, s.workerPIDs(p))
		require.NoError(t, p.Close())
		require.Empty(t, drain(s, births))
	})
}

func TestAFailingInitializerFailsNew(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		permit := s.newPermit(true, true, true, false)
		_, err := s.tryPool(s.ctx, 4, pool.Initializer(askPermit, permit))
		require.ErrorIs(t, err, errRefused)
		pids := drain(s, permit.Births)
		require.Len(t, pids, 4)
		requireGone(t, pids...)
	})
}

func TestNewInterruptedInAnInitializer(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		interrupt := func(how func(pid int, cancel func())) error {
			ctx, cancel := context.WithCancel(s.ctx)
			defer cancel()
			permit, failed := s.newPermit(), make(chan error, 1)
			go func() {
				_, err := s.tryPool(ctx, 2, pool.Initializer(askPermit, permit))
				failed <- err
			}()
			pids := []int{get(s, permit.Births), get(s, permit.Births)}
			how(pids[0], cancel)
			err := <-failed
			requireGone(t, pids...)
			return err
		}
		require.ErrorIs(t, interrupt(func(_ int, cancel func()) { cancel() }), context.Canceled)
		requireKilled(t, interrupt(func(pid int, _ func()) { kill(t, pid) }))
	})
}

func TestAnInitializerThatKeepsFailingEndsThePool(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		permit := s.newPermit(true)
		require.NoError(t, permit.Answers.Close())
		p := s.newPool(1, pool.Initializer(askPermit, permit), pool.MaxTasksPerWorker(1))
		_, err := pool.Map(s.ctx, p, square, upTo(3), pool.ChunkSize(1))
		require.ErrorIs(t, err, errRefused)
		require.ErrorIs(t, err, mp.ErrClosed)
		require.ErrorIs(t, p.Close(), errRefused)
		requireGone(t, drain(s, permit.Births)...)
	})
}

func TestAnInitializerMayFailNowAndThen(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		permit := s.newPermit(slices.Repeat([]bool{true, false, false}, 4)...)
		p := s.newPool(1, pool.Initializer(askPermit, permit), pool.MaxTasksPerWorker(1))
		results, err := pool.Map(s.ctx, p, square, upTo(4), pool.ChunkSize(1))
		require.NoError(t, err)
		require.Equal(t, squares(4), results)
	})
}

func TestCloseDoesNotWaitForAReplacementThatHasNoWork(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		permit := s.newPermit(true)
		p := s.newPool(1, pool.Initializer(askPermit, permit))
		kill(t, get(s, permit.Births))
		replacement := get(s, permit.Births)
		require.NoError(t, p.Close())
		requireGone(t, replacement)
	})
}

func TestMaxTasksPerWorker(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(3, pool.MaxTasksPerWorker(10)), s.newStage()
		results, err := pool.Map(s.ctx, p, perform, st.steps(100, nil), pool.ChunkSize(2))
		require.NoError(t, err)
		require.Equal(t, upTo(100), results)

		items, most := map[int]int{}, 0
		for _, pid := range st.nextPIDs(100) {
			items[pid]++
			most = max(most, items[pid])
		}
		require.Empty(t, st.started())
		require.Equal(t, map[pool.Strategy]int{pool.Native: 10, pool.Patched: 20}[s.strategy], most)
	})
}

func TestWorkersAreReplacedDuringClose(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, st := s.newPool(2, pool.MaxTasksPerWorker(1)), s.newStage()
		result := pool.MapAsync(s.ctx, p, perform, st.all(6, await), pool.ChunkSize(1))
		closed := s.closeInBackground(p)
		st.open()
		require.NoError(t, <-closed)
		results, err := result.Get(s.ctx)
		require.NoError(t, err)
		require.Equal(t, upTo(6), results)
		requireGone(t, st.nextPIDs(6)...)
	})
}

var getenv = worker.Register("getenv", func(_ context.Context, name string) (string, error) {
	return os.Getenv(name), nil
})

type nesting struct {
	Strategy pool.Strategy
	Workers  int
	Variable string
}

// getenvNested returns a variable as a nested pool's worker and a child process see it.
var getenvNested = worker.Register("getenvNested", func(ctx context.Context, n nesting) (seen [2]string, err error) {
	p, err := pool.New(ctx, pool.Workers(n.Workers), pool.WithStrategy(n.Strategy))
	if err != nil {
		return seen, err
	}
	seen[0], err = pool.Apply(ctx, p, getenv, n.Variable)
	if err = errors.Join(err, p.Close()); err != nil {
		return seen, err
	}
	child, err := mp.Start(ctx, getenv, n.Variable)
	if err != nil {
		return seen, err
	}
	seen[1], err = child.Wait(ctx)
	return seen, err
})

func TestThreadCounts(t *testing.T) {
	names := []string{"GOMAXPROCS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}
	eachStrategy(t, func(t *testing.T, s suite) {
		nodes, err := mp.Nodes(s.ctx)
		require.NoError(t, err)
		if len(nodes) > 1 {
			t.Skip("a share depends on where the workers are placed")
		}
		for _, name := range names {
			t.Setenv(name, "")
		}
		all, half := strconv.Itoa(nodes[0].CPUs), strconv.Itoa(max(1, nodes[0].CPUs/2))
		check := func(p *pool.Pool, want []string, wantNested [2]string) {
			values, err := pool.Map(s.ctx, p, getenv, names)
			require.NoError(t, err)
			require.Equal(t, want, values)
			nested, err := pool.Apply(s.ctx, p, getenvNested, nesting{s.strategy, 1, "GOMAXPROCS"})
			require.NoError(t, err)
			require.Equal(t, wantNested, nested)
		}
		check(s.newPool(2), []string{half, half, half, half}, [2]string{all, ""})

		t.Setenv("GOMAXPROCS", "3")
		t.Setenv("MKL_NUM_THREADS", "5")
		check(s.newPool(2), []string{"3", half, half, "5"}, [2]string{"3", "3"})

		t.Setenv("OMP_NUM_THREADS", "7")
		check(s.newPool(2), []string{"3", "7", "", "5"}, [2]string{"3", "3"})
	})
}

func TestTasksStartPoolsAndProcesses(t *testing.T) {
	t.Setenv("POOL_TEST_WORD", "deep")
	eachStrategy(t, func(t *testing.T, s suite) {
		items := []nesting{{pool.Native, 2, "POOL_TEST_WORD"}, {pool.Patched, 2, "POOL_TEST_WORD"}}
		seen, err := pool.Map(s.ctx, s.newPool(2), getenvNested, items)
		require.NoError(t, err)
		require.Equal(t, [][2]string{{"deep", "deep"}, {"deep", "deep"}}, seen)

		child, err := mp.Start(s.ctx, getenvNested, nesting{s.strategy, 2, "POOL_TEST_WORD"})
		require.NoError(t, err)
		seen[0], err = child.Wait(s.ctx)
		require.NoError(t, err)
		require.Equal(t, [2]string{"deep", "deep"}, seen[0])
	})
}

var leavePoolOpen = worker.Register("leavePoolOpen", func(ctx context.Context, strategy pool.Strategy) (int, error) {
	p, err := pool.New(ctx, pool.Workers(1), pool.WithStrategy(strategy))
	if err != nil {
		return 0, err
	}
	return pool.Apply(ctx, p, getPID, 0)
})

func TestANestedPoolEndsWithItsWorker(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		pid, err := pool.Apply(s.ctx, p, leavePoolOpen, s.strategy)
		require.NoError(t, err)
		require.NoError(t, p.Close())
		testenv.AwaitGone(t, pid)
	})
}
