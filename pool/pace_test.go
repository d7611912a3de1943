package pool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPaceGrowsByStepsAndFallsAtOnce(t *testing.T) {
	p := newPace(2, 1, 1<<30)
	var sizes []int
	for range 7 {
		p.observe(p.items, time.Duration(p.items)*time.Microsecond)
		sizes = append(sizes, p.items)
	}
	require.Equal(t, []int{4, 16, 64, 256, 1000, 1000, 1000}, sizes)
	p.observe(p.items, time.Minute)
	require.Equal(t, 1, p.items)
}

func TestPaceKeepsWholeChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunk := rapid.IntRange(1, 10_000).Draw(t, "chunk")
		p := newPace(2, chunk, 1<<30)
		for _, computed := range rapid.SliceOf(rapid.Int64Range(0, int64(time.Hour))).Draw(t, "computed") {
			p.observe(p.items, time.Duration(computed))
			require.Zero(t, p.items%chunk)
			require.GreaterOrEqual(t, p.items, chunk)
			require.LessOrEqual(t, p.items, max(chunk, batchItems))
		}
	})
}

func TestPaceBoundsWhatIsInFlight(t *testing.T) {
	p := newPace(2, 1, 4000)
	require.True(t, p.wantsMore(5, 999))
	require.False(t, p.wantsMore(6, 0))
	require.False(t, p.wantsMore(1, 1000))
	require.True(t, p.wantsMore(0, 1<<30), "a call must always be able to send something")
}

func TestPaceCutsAChunkOnlyWhenItIsHuge(t *testing.T) {
	p := newPace(2, 10, 4<<30)
	p.items = 100
	require.False(t, p.isFull(10, batchBytes-1))
	require.True(t, p.isFull(10, batchBytes))
	require.False(t, p.isFull(11, batchBytes))
	require.True(t, p.isFull(11, chunkBytes))
	require.True(t, p.isFull(100, 0))
}

func TestPythonChunk(t *testing.T) {
	for items, want := range map[int]int{0: 1, 1: 1, 16: 1, 17: 2, 100: 7, 1600: 100} {
		require.Equal(t, want, pythonChunk(items, 4), "%d items", items)
	}
}
