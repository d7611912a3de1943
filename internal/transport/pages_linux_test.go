package transport

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// mapped gives m a file of size bytes, and returns its mapping.
func mapped(t *testing.T, m *Mesh, size int) []byte {
	file, err := os.Create(filepath.Join(t.TempDir(), "pages"))
	require.NoError(t, err)
	require.NoError(t, file.Truncate(int64(size)))
	mapping, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, m.Close())
		assert.NoError(t, unix.Munmap(mapping))
		assert.NoError(t, file.Close())
	})
	m.SendFrom(file, mapping)
	return mapping
}

func TestBodiesInAFileArriveWholeAcrossCutConnections(t *testing.T) {
	const frames, size = 12, 1<<20 + 13
	meshes, peers := listenAll(t, 2, Config{Security: Security{NewSecret(), false}})
	mapping := mapped(t, meshes[0], frames*size+7)
	nodes := startAll(t, meshes, behindProxies(t, peers, cutAfter(func() int64 { return 3*size + size/2 })))
	var returned atomic.Int32
	for i := range frames {
		header, body := numbered(i, size)
		place := mapping[7+i*size:][:size]
		copy(place, body)
		nodes[0].Send(1, header, place, func() { clear(place); returned.Add(1) }, false)
	}
	until(func() bool { return returned.Load() == frames })
	require.NoError(t, nodes[0].Close())
	assert.True(t, nodes[0].link(1).lentPages)
	assert.Positive(t, nodes[1].abandoned.Load())
}

func TestPagesThatTheKernelMayStillSendComeBackOnlyAtDrop(t *testing.T) {
	const size = 1 << 20
	meshes, peers := listenAll(t, 2, Config{Security: Security{NewSecret(), false}, Timeout: shortTimeout})
	mapping := mapped(t, meshes[0], size)
	nodes := startAll(t, meshes, behindProxies(t, peers, silenceAfter(size/2)))
	var returned atomic.Int32
	header, _ := numbered(0, size)
	nodes[0].Send(1, header, mapping, func() { returned.Add(1) }, false)
	require.Error(t, <-nodes[0].lost)
	assert.Zero(t, returned.Load())
	nodes[0].Drop(1)
	nodes[0].Drop(1)
	assert.EqualValues(t, 1, returned.Load())
}
