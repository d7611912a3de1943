//go:build dragonmp_clients

package clients_test

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
	"dragonmp.example/pool"
)

func TestPythonServesAPool(t *testing.T) {
	for _, strategy := range []pool.Strategy{pool.Native, pool.Patched} {
		t.Run(strategy.String(), func(t *testing.T) {
			ctx := testenv.Context(t)
			norm, behave := pythonFunc[[]float64, []float64](t, "norm"), pythonFunc[string, int](t, "behave")
			p, err := pool.New(ctx, pool.Workers(1), pool.WithStrategy(strategy))
			require.NoError(t, err)
			defer func() { require.NoError(t, p.Close()) }()

			results, err := pool.Map(ctx, p, norm, [][]float64{{3, 4}, {0, -2}, {5}})
			require.NoError(t, err)
			require.Equal(t, [][]float64{{0.6, 0.8}, {0, -1}, {1}}, results)

			before, err := pool.Apply(ctx, p, behave, "work")
			require.NoError(t, err)
			_, err = pool.Apply(ctx, p, behave, "raise")
			require.ErrorContains(t, err, "ZeroDivisionError: division by zero")
			require.ErrorContains(t, err, "in divide\n    return 1 / n")
			_, err = pool.Apply(ctx, p, behave, "return a set")
			require.ErrorContains(t, err, "TypeError: cannot send a set")
			after, err := pool.Apply(ctx, p, behave, "work")
			require.NoError(t, err)
			require.Equal(t, before, after, "an exception costs no worker")

			_, err = pool.Apply(ctx, p, behave, "hang", pool.Timeout(50*time.Millisecond))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			var exit *mp.ExitError
			_, err = pool.Apply(ctx, p, behave, "die")
			require.ErrorAs(t, err, &exit)
			require.Equal(t, syscall.SIGKILL, exit.Signal)
			_, err = pool.Apply(ctx, p, behave, "exit")
			require.ErrorAs(t, err, &exit)
			require.Equal(t, 3, exit.Code)
			_, err = pool.Apply(ctx, p, behave, "work")
			require.NoError(t, err)
		})
	}
}

func TestPythonOutputIsNotLost(t *testing.T) {
	ctx := testenv.Context(t)
	for how, want := range map[string]string{"work": "asked to work\nno newline", "die": "asked to die\n"} {
		var out strings.Builder
		child, err := mp.Start(ctx, pythonFunc[string, int](t, "behave"), how, mp.Stdout(&out))
		require.NoError(t, err)
		_, err = child.Wait(ctx)
		require.Equal(t, how == "die", err != nil, "%v", err)
		require.Equal(t, want, out.String())
	}
}

func TestPythonIsCancelledInAWait(t *testing.T) {
	ctx := testenv.Context(t)
	reports, err1 := mp.NewQueue[int](ctx)
	empty, err2 := mp.NewQueue[int](ctx)
	require.NoError(t, errors.Join(err1, err2))
	wait := pythonFunc[[]*mp.Queue[int], struct{}](t, "wait")
	child, err := mp.Start(ctx, wait, []*mp.Queue[int]{reports, empty}, mp.GracePeriod(time.Hour))
	require.NoError(t, err)
	_, err = reports.Get(ctx)
	require.NoError(t, err)
	require.NoError(t, child.Terminate())
	_, err = child.Wait(ctx)
	require.ErrorIs(t, err, context.Canceled)
	cancelled, err := reports.TryGet()
	require.NoError(t, err)
	require.Equal(t, 1, cancelled)
}

func TestPythonOwnerDiedIsGosError(t *testing.T) {
	ctx := testenv.Context(t)
	lock, err := mp.NewLock(ctx)
	require.NoError(t, err)
	pythonRun[struct{}](t, "acquire", lock)
	child, err := mp.Start(ctx, pythonFunc[*mp.Lock, struct{}](t, "acquire"), lock)
	require.NoError(t, err)
	_, err = child.Wait(ctx)
	require.ErrorIs(t, err, mp.ErrOwnerDied)
	require.ErrorContains(t, err, "OwnerDiedError")
}

func TestPythonSignalBetweenTasksIsNeverAResult(t *testing.T) {
	ctx := testenv.Context(t)
	behave, echo := pythonFunc[string, int](t, "behave"), pythonFunc[*int, *int](t, "echo")
	p, err := pool.New(ctx, pool.Workers(1))
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close()) }()
	pid, err := pool.Apply(ctx, p, behave, "heed SIGUSR1")
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGUSR1))
	for err == nil {
		var got *int
		if got, err = pool.Apply(ctx, p, echo, &pid); err == nil {
			require.Equal(t, &pid, got)
		}
	}
	require.ErrorContains(t, err, "KeyboardInterrupt")
}
