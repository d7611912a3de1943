//go:build dragonmp_clients

package clients_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
)

// The orders that the programs in testdata/counter take, beside a number of times to
// add 1 under the lock.
const (
	takeLock    = 0
	recoverLock = -1 // and release it
)

type adder struct {
	language string
	process  *mp.Process[struct{}]
	orders   *mp.Queue[int]
	replies  *mp.Queue[string]
}

func startAdder(t *testing.T, ctx context.Context, language, program string, opts ...mp.Option) (a adder) {
	var err error
	a.language = language
	a.orders, err = mp.NewQueue[int](ctx)
	require.NoError(t, err)
	a.replies, err = mp.NewQueue[string](ctx)
	require.NoError(t, err)
	a.process, err = mp.StartCommand(ctx, []string{program}, append(opts, mp.Give("orders", a.orders), mp.Give("replies", a.replies))...)
	require.NoError(t, err)
	return a
}

func (a adder) expect(t *testing.T, ctx context.Context, want string) {
	_, err := mp.Wait(ctx, a.replies, a.process)
	require.NoError(t, err)
	reply, err := a.replies.TryGet()
	require.NoError(t, err, "%s has ended", a.language)
	require.Equal(t, want, reply, a.language)
}

func (a adder) ask(t *testing.T, ctx context.Context, order int, want string) {
	require.NoError(t, a.orders.Put(ctx, order))
	a.expect(t, ctx, want)
}

func (a adder) kill(t *testing.T, ctx context.Context) {
	require.NoError(t, a.process.Kill())
	_, err := a.process.Wait(ctx)
	require.ErrorContains(t, err, "SIGKILL")
}

func TestFiveLanguagesShareALock(t *testing.T) {
	onOneNodeAndThree(t, func() []string {
		return []string{
			compile(t, "gcc", "testdata/counter/counter.c"),
			compileCPP(t, "testdata/counter/counter.cpp"),
			compileFortran(t, "testdata/counter/counter.f90"),
			"testdata/counter/counter.py",
			libraryDir(t),
		}
	}, testSharedLock)
}

func testSharedLock(t *testing.T, paths []string) {
	languages := []string{"C", "C++", "Fortran", "Python"}
	env := mp.Env(scriptEnv(t, paths[len(languages)])...)
	ctx := testenv.Context(t)
	nodes, err := mp.Nodes(ctx)
	require.NoError(t, err)
	lock, err := mp.NewLock(ctx)
	require.NoError(t, err)
	counter, err := mp.NewValue(ctx, 0)
	require.NoError(t, err)
	start := func(i int) adder {
		return startAdder(t, ctx, languages[i], paths[i],
			mp.OnNode((i+1)%len(nodes)), env, mp.Give("lock", lock), mp.Give("counter", counter))
	}
	var adders []adder
	for i := range languages {
		adders = append(adders, start(i))
	}

	// Once each has answered, none is still starting, and so they all contend.
	const adds = 500
	for _, a := range adders {
		a.ask(t, ctx, 1, "done")
	}
	for _, a := range adders {
		require.NoError(t, a.orders.Put(ctx, adds-1))
	}
	for range adds {
		require.NoError(t, lock.Lock(ctx))
		n, err := counter.Load(ctx)
		require.NoError(t, err)
		require.NoError(t, counter.Store(ctx, n+1))
		require.NoError(t, lock.Unlock())
	}
	for _, a := range adders {
		a.expect(t, ctx, "done")
	}
	sum, err := counter.Load(ctx)
	require.NoError(t, err)
	require.Equal(t, 5*adds, sum)

	for i, survivor := range adders {
		victim := start((i + 1) % len(languages))
		victim.ask(t, ctx, takeLock, "held")
		for _, a := range adders {
			require.NoError(t, a.orders.Put(ctx, takeLock))
		}
		victim.kill(t, ctx)
		require.ErrorIs(t, lock.Lock(ctx), mp.ErrOwnerDied, "after the death of %s", victim.language)
		for _, a := range adders {
			a.expect(t, ctx, "owner died")
		}
		survivor.ask(t, ctx, recoverLock, "done")
		require.NoError(t, lock.Lock(ctx), "after %s has recovered it", survivor.language)
		require.NoError(t, lock.Unlock())
	}
	for _, a := range adders {
		a.kill(t, ctx)
	}
}
