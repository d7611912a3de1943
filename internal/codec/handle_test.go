package codec

import (
	"bytes"
	"errors"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type queue[T any] struct {
	h     Handle
	_     [0]*T
	cache atomic.Pointer[int]
}

const (
	kindWatched = 200 + iota
	kindRefused
	kindTicketed
)

var (
	watched    atomic.Int64
	arrivals   []Handle
	errRefused = errors.New("refused")
)

func init() {
	OnHandle(kindWatched, func(Handle) error { watched.Add(1); return nil })
	OnHandle(kindRefused, func(Handle) error { return errRefused })
	OnArrival(kindTicketed, func(h Handle) { arrivals = append(arrivals, h) })
}

func TestHandleCrossesAlone(t *testing.T) {
	h := Handle{Job: 1, Node: 2, ID: 3, Gen: 4, Kind: 5, Part: 6}
	q := &queue[int]{h: h}
	q.cache.Store(new(1))
	assert.Equal(t, []byte{0xc7, 18, 4, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4, 0, 0, 0, 5, 6}, encode(t, q))
	assert.Equal(t, &queue[int]{h: h}, cross(t, q))
}

func TestHandleInsideUsersStruct(t *testing.T) {
	type request struct {
		*queue[int]
		Reply *queue[request]
		N     int
	}
	v := request{&queue[int]{h: Handle{ID: 1}}, &queue[request]{h: Handle{ID: 2}}, 3}
	survives(t, v, request{})

	var b Buffer
	require.NoError(t, mustFor[request](t).Encode(&b, v))
	assert.Equal(t, []Handle{{ID: 1}, {ID: 2}}, b.Handles())
}

func TestHandleParametersMustCross(t *testing.T) {
	assert.ErrorContains(t, forError[*queue[func()]](), "func() cannot cross")
}

func TestOnHandle(t *testing.T) {
	q := &queue[int]{h: Handle{Kind: kindWatched}}
	before := watched.Load()
	cross(t, []*queue[int]{q, q})
	cross(t, map[any]any{q: q})
	assert.Equal(t, before+4, watched.Load())

	q.h.Kind = kindRefused
	assert.ErrorIs(t, decodeError[*queue[int]](t, encode(t, q)), errRefused)
	assert.ErrorIs(t, decodeError[any](t, encode[any](t, q)), errRefused)
}

func TestEachCopyOfAHandleHasItsOwnTicket(t *testing.T) {
	q := &queue[int]{h: Handle{ID: 1, Kind: kindTicketed}}
	var b Buffer
	require.NoError(t, mustFor[[]any](t).Encode(&b, []any{q, q, q}))
	arrivals = nil
	assert.Equal(t, []any{q, q, q}, decode[[]any](t, b.AppendTo(nil)))
	assert.Equal(t, b.Handles(), arrivals)
	assert.NotEqual(t, arrivals[:2], arrivals[1:])

	data := encode(t, q)
	data[1]--
	assert.ErrorContains(t, decodeError[*queue[int]](t, data[:len(data)-1]), "22 bytes, not 21")
}

func TestHandleInsideAny(t *testing.T) {
	q := &queue[point]{h: Handle{ID: 1}}
	survives[any](t, q, queue[point]{h: q.h}, map[string]any{"q": q})
	assert.Equal(t, map[string]any{"Q": []any{q}}, cross[any](t, struct{ Q []*queue[point] }{[]*queue[point]{q}}))
	assert.Equal(t, q, decode[*queue[point]](t, encode[any](t, q)))
	assert.ErrorContains(t, decodeError[any](t, encode(t, q)), "without its type's name")
}

func TestHandleTypeThatWasNeverCompiled(t *testing.T) {
	data := encode[any](t, &queue[int16]{h: Handle{ID: 7}})
	renamed := func(arg string) []byte { return bytes.Replace(data, []byte("int16"), []byte(arg), 1) }

	q, ok := decode[any](t, renamed("int32")).(*queue[int32])
	require.True(t, ok)
	assert.Equal(t, Handle{ID: 7}, q.h)
	assert.ErrorContains(t, decodeError[any](t, renamed("int99")),
		`no handle type "dragonmp.example/internal/codec.queue[int99]"`)
}

func TestLocalTypesOfOneNameStayApart(t *testing.T) {
	first := func() any { type job struct{ A int }; return &queue[job]{} }()
	second := func() any { type job struct{ B int }; return &queue[job]{} }()
	assert.Equal(t, reflect.TypeOf(first), reflect.TypeOf(cross(t, first)))
	assert.True(t, reflect.TypeOf(second) == reflect.TypeOf(cross(t, second)))
}
