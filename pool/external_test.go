package pool_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

const helper = "dragonmp.example/pool/testdata/helper"

func external[A, R any](t *testing.T, name string) *worker.Func[A, R] {
	return worker.External[A, R](testenv.Build(t, helper), name)
}

func TestExternalFunction(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2, pool.Initializer(reportPID, newQueue[int](s)))
		_, err := pool.Apply(s.ctx, p, external[int, int](t, "exit"), 3)
		var exit *mp.ExitError
		require.ErrorAs(t, err, &exit)
		require.Equal(t, 3, exit.Code)

		greetings, err := pool.Map(s.ctx, p, external[string, string](t, "greet"), []string{"a", "b"})
		require.NoError(t, err)
		require.Equal(t, []string{"hello, a", "hello, b"}, greetings)
		s.workerPIDs(p)
		require.NoError(t, p.Close())
	})
}

func TestExternalInitializer(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		setGreeting := external[string, struct{}](t, "setGreeting")
		p := s.newPool(2, pool.Initializer(setGreeting, "ahoy"))
		greeting, err := pool.Apply(s.ctx, p, external[string, string](t, "greet"), "you")
		require.NoError(t, err)
		require.Equal(t, "ahoy, you", greeting)
		s.workerPIDs(p)

		_, err = s.tryPool(s.ctx, 2, pool.Initializer(setGreeting, ""))
		require.ErrorContains(t, err, "the greeting is empty")
	})
}

func TestExternalMismatch(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(1)
		_, err := pool.Apply(s.ctx, p, external[int, string](t, "greet"), 1)
		require.ErrorContains(t, err, "the caller has other types")
		_, err = pool.Apply(s.ctx, p, external[int, int](t, "absent"), 1)
		require.ErrorContains(t, err, `no function "absent"`)
		_, err = pool.Apply(s.ctx, p, external[string, string](t, "greet"), "you")
		require.NoError(t, err)

		_, err = s.tryPool(s.ctx, 1, pool.Initializer(external[int, struct{}](t, "setGreeting"), 1))
		require.ErrorContains(t, err, "the caller has other types")
	})
}

func TestMissingBinary(t *testing.T) {
	eachStrategy(t, func(t *testing.T, s suite) {
		p, path := s.newPool(2), filepath.Join(t.TempDir(), "late")
		greet := worker.External[string, string](path, "greet")
		for form, err := range everyForm(s.ctx, p, greet, "you") {
			require.ErrorIs(t, err, fs.ErrNotExist, form)
		}
		_, err := s.tryPool(s.ctx, 2, pool.Initializer(worker.External[string, struct{}](path, "setGreeting"), "hi"))
		require.ErrorIs(t, err, fs.ErrNotExist)

		require.NoError(t, os.Symlink(testenv.Build(t, helper), path))
		_, err = pool.Apply(s.ctx, p, greet, "you")
		require.NoError(t, err, "a later call tries again")
		require.NoError(t, p.Close())
	})
}

func TestAWorkerThatFailsToStart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "broken")
	testenv.WriteScript(t, path, "exit 7")
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2)
		_, err := pool.Apply(s.ctx, p, worker.External[int, int](path, "f"), 1)
		var exit *mp.ExitError
		require.ErrorAs(t, err, &exit)
		require.Equal(t, 7, exit.Code)
		s.workerPIDs(p)
		require.NoError(t, p.Close())
	})
}
