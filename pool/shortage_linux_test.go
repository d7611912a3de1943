package pool_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dragonmp.example/pool"
)

// starve leaves a node's agent no descriptor to open.
func (s suite) starve(node int) (relieve func()) {
	agent := s.agentOf(node)
	var old unix.Rlimit
	require.NoError(s.t, unix.Prlimit(agent, unix.RLIMIT_NOFILE, nil, &old))
	require.NoError(s.t, unix.Prlimit(agent, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: old.Max}, nil))
	return func() { require.NoError(s.t, unix.Prlimit(agent, unix.RLIMIT_NOFILE, &old, nil)) }
}

func requireDescriptorAdvice(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, syscall.EMFILE)
	require.ErrorContains(t, err, "ulimit -n")
}

func TestAPoolOutlivesAShortageOfDescriptors(t *testing.T) {
	eachStrategyInOwnJob(t, 1, func(t *testing.T, s suite) {
		p := s.newPool(2)
		pids, relieve := s.pidsByRank(p), s.starve(0)
		s.killAll(pids...)
		_, err := pool.Map(s.ctx, p, square, upTo(100))
		requireDescriptorAdvice(t, err)

		relieve()
		s.requireNodes(p, 0, 0)
		require.NoError(t, p.Close())
	})
}

func TestOtherNodesCoverForOneThatCannotStartWorkers(t *testing.T) {
	eachStrategyInOwnJob(t, 2, func(t *testing.T, s suite) {
		p := s.newPool(2)
		pids, relieve := s.pidsByRank(p), s.starve(1)
		s.killAll(pids[1])
		results, err := pool.Map(s.ctx, p, square, upTo(2))
		require.NoError(t, err)
		require.Equal(t, squares(2), results)
		_, err = pool.Broadcast(s.ctx, p, square, 0)
		requireDescriptorAdvice(t, err)
		require.ErrorContains(t, err, "worker 1")

		relieve()
		s.requireNodes(p, 0, 1)
	})
}
