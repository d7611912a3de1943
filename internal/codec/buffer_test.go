package codec

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLargeDataIsReferenced(t *testing.T) {
	text, raw, floats := strings.Repeat("x", minRefBytes), make([]byte, minRefBytes), make([]float64, minRefBytes/8)
	v := []any{text, map[string]any{"raw": raw}, struct{ F []float64 }{floats}, raw[1:]}

	b := GetBuffer()
	defer b.Release()
	b.Raw([]byte("head"))
	require.NoError(t, mustFor[[]any](t).Encode(b, v))
	parts := b.Parts()
	require.Len(t, parts, 7)
	assert.Same(t, &stringBytes(text)[0], &parts[1][0])
	assert.Same(t, &raw[0], &parts[3][0])
	assert.Equal(t, addressOf(&floats[0]), addressOf(&parts[5][0]))

	want := append([]byte("head"), encode(t, v)...)
	assert.Equal(t, want, bytes.Join(parts, nil))
	assert.Equal(t, append([]byte("x"), want...), b.AppendTo([]byte("x")))
	assert.Equal(t, len(want), b.Len())

	b.Reset()
	for _, part := range b.parts[:cap(b.parts)] {
		assert.Nil(t, part)
	}
	for _, r := range b.refs[:cap(b.refs)] {
		assert.Nil(t, r.data)
	}
	assert.Zero(t, b.Len())
	assert.Empty(t, b.Parts())
}

// growStack moves the calling goroutine's stack.
func growStack(n int) byte {
	var frame [1024]byte
	if n > 0 {
		frame[n] = growStack(n - 1)
	}
	return frame[n]
}

func TestReferencedDataOutlivesTheCallersFrame(t *testing.T) {
	var b Buffer
	c := mustFor[[]byte](t)
	done := make(chan error)
	go func() {
		var local [minRefBytes]byte
		copy(local[:], bytes.Repeat([]byte{7}, minRefBytes))
		err := c.Encode(&b, local[:])
		growStack(500)
		done <- err
	}()
	require.NoError(t, <-done)
	runtime.GC()
	assert.Equal(t, bytes.Repeat([]byte{7}, minRefBytes), b.Parts()[1])
}

func TestFailedEncodeLeavesBufferAsItWas(t *testing.T) {
	c := mustFor[any](t)
	good := []any{make([]byte, minRefBytes), &queue[int]{}}
	var b Buffer
	require.NoError(t, c.Encode(&b, good))
	data, handles := b.AppendTo(nil), slices.Clone(b.Handles())

	require.Error(t, c.Encode(&b, append(good, func() {})))
	assert.Equal(t, data, b.AppendTo(nil))
	assert.Equal(t, len(data), b.Len())
	assert.Equal(t, handles, b.Handles())
	assert.False(t, b.inAny)
}

func allocations[T any](t *testing.T, v T) (encoding, decoding int) {
	c, data := mustFor[T](t), encode(t, v)
	var b Buffer
	return int(testing.AllocsPerRun(20, func() {
			b.Reset()
			_ = c.Encode(&b, v)
			b.Parts()
		})), int(testing.AllocsPerRun(20, func() {
			_, _ = c.Decode(data)
		}))
}

func TestAllocations(t *testing.T) {
	check := func(wantDecoding int) func(int, int) {
		return func(encoding, decoding int) {
			t.Helper()
			assert.Zero(t, encoding)
			assert.Equal(t, wantDecoding, decoding)
		}
	}
	type record struct {
		Name string
		Data []float64
	}
	check(0)(allocations(t, 1<<40))
	check(0)(allocations(t, point{ID: 1, X: 2}))
	check(0)(allocations(t, [4]int16{1}))
	check(1)(allocations(t, "text"))
	check(1)(allocations(t, make([]byte, 64)))
	check(1)(allocations(t, make([]float64, 1000)))
	check(1)(allocations(t, make([]point, 10)))
	check(1)(allocations(t, &point{}))
	check(2)(allocations(t, record{"name", make([]float64, 10)}))
	check(3)(allocations(t, []string{"one", "two"}))
	check(2)(allocations(t, map[int]int{1: 1}))
}
