//go:build dragonmp_clients

package clients_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
)

// gave returns the first of a call's results, as in gave(f())(t).
func gave[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return v
	}
}

func TestCUsesGosObjects(t *testing.T) {
	program, ctx := sanitizedC(t, "withgo"), testenv.Context(t)
	type key struct{ X int }
	counter := gave(mp.NewValue(ctx, 0))(t)
	array := gave(mp.NewArray[int](ctx, 2))(t)
	memory := gave(mp.NewSharedMemory(ctx, 16))(t)
	dict := gave(mp.NewDict[key, string](ctx))(t)
	condition := gave(mp.NewCondition(ctx))(t)
	ours, theirs, err := mp.Pipe[int](ctx)
	require.NoError(t, err)
	require.NoError(t, dict.Put(ctx, key{300}, "found"))
	require.NoError(t, condition.Lock(ctx))

	p := gave(mp.StartCommand(ctx, []string{program, "use_gos_objects"},
		mp.Give("counter", counter), mp.Give("array", array), mp.Give("memory", memory), mp.Give("dict", dict),
		mp.Give("condition", condition), mp.Give("end", theirs), mp.Give("shared", gave(mp.NewShared(ctx, []int{1, 2}))(t)),
		mp.Give("process", gave(mp.StartCommand(ctx, []string{"/bin/sh", "-c", "exit 7"}))(t))))(t)
	require.NoError(t, theirs.Close())
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		_, err := p.Wait(ctx)
		if ended <- err; err != nil {
			stop()
		}
	}()
	defer stop()

	gave(ours.Recv(ctx))(t)
	for range 200 {
		gave(counter.Update(ctx, func(n int) int { return n + 1 }))(t)
	}
	require.NoError(t, condition.Wait(ctx))
	require.NoError(t, <-ended)
	assert.Equal(t, 7, gave(ours.Recv(ctx))(t))
	assert.Equal(t, 400, gave(counter.Load(ctx))(t))
	assert.Equal(t, -9, gave(array.Load(ctx, 1))(t))
	assert.Equal(t, "in place", string(gave(memory.Bytes())(t)[:8]))
}

func TestCMakesObjectsForGo(t *testing.T) {
	program, ctx := sanitizedC(t, "withgo"), testenv.Context(t)
	type objects struct {
		A *mp.Queue[[]int]
		B *mp.JoinableQueue[string]
		C *mp.Lock
		D *mp.RLock
		E *mp.Event
		F *mp.Condition
		G *mp.Dict[int, bool]
		H *mp.Semaphore
		I *mp.Barrier
		J *mp.SharedMemory
		K *mp.Value[string]
		L *mp.Array[float32]
		M *mp.Conn[int]
	}
	ours, theirs, err := mp.Pipe[objects](ctx)
	require.NoError(t, err)
	p := gave(mp.StartCommand(ctx, []string{program, "make_objects_for_go"}, mp.Give("it", theirs)))(t)
	require.NoError(t, theirs.Close())
	o := gave(ours.Recv(ctx))(t)
	gave(o.I.Wait(ctx))(t)
	gave(p.Wait(ctx))(t)

	assert.False(t, gave(o.I.State())(t).Broken, "a normal exit was taken for a death")
	assert.Equal(t, 1, gave(o.A.Len())(t))
	assert.Equal(t, []int{1, -2}, gave(gave(mp.Open[*mp.Queue[[]int]](ctx, "made in C"))(t).Get(ctx))(t))
	assert.NoError(t, o.B.Join(ctx))
	assert.NoError(t, o.C.Lock(ctx))
	assert.NoError(t, o.D.Unlock(gave(o.D.Lock(ctx))(t)))
	assert.False(t, gave(o.E.IsSet())(t))
	assert.NoError(t, o.F.Lock(ctx))
	assert.True(t, gave(o.G.Wait(ctx, -1))(t))
	assert.Equal(t, 2, gave(o.H.Permits())(t))
	assert.Equal(t, 2, gave(o.J.Size())(t))
	assert.Equal(t, "first", gave(o.K.Load(ctx))(t))
	assert.Equal(t, 3, gave(o.L.Len())(t))
	assert.Equal(t, 1, gave(o.M.Recv(ctx))(t))
	_, err = o.M.Recv(ctx)
	assert.ErrorIs(t, err, io.EOF)
	assert.NoError(t, o.A.Free())
}
