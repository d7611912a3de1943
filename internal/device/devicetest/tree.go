// Package devicetest makes up the files by which package device finds GPUs.
package devicetest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/device"
)

// A Tree is a folder that stands in for /.
type Tree struct {
	Root string
	t    testing.TB
}

// New returns a tree with no GPU.
func New(t testing.TB) Tree { return Tree{t.TempDir(), t} }

// WithNVIDIA returns a tree with GPUs from nvidia0 on, each with its [UUID].
func WithNVIDIA(t testing.TB, count int) Tree {
	tree := New(t)
	for minor := range count {
		tree.NVIDIA(minor, Bus(minor), "NVIDIA H100")
	}
	return tree
}

// Env is the variable that points a process at the tree.
func (tree Tree) Env() string { return device.EnvRoot + "=" + tree.Root }

// UUID is that of the NVIDIA GPU with a minor number.
func UUID(minor int) string { return fmt.Sprintf("GPU-ab%02x0000-1111-2222-3333-444444444444", minor) }

// Bus returns a PCI address. They rise with n.
func Bus(n int) string { return device.BusID(0, uint32(0x1a+n), 0, 0) }

// Write makes a file and its folders.
func (tree Tree) Write(path, text string) {
	path = filepath.Join(tree.Root, path)
	require.NoError(tree.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tree.t, os.WriteFile(path, []byte(text), 0o644))
}

// Remove removes a file or folder.
func (tree Tree) Remove(path string) {
	require.NoError(tree.t, os.RemoveAll(filepath.Join(tree.Root, path)))
}

// NVIDIA adds a GPU, and the driver's files that are not GPUs.
func (tree Tree) NVIDIA(minor int, bus, model string) {
	for _, name := range []string{fmt.Sprint(minor), "ctl", "-uvm", "-uvm-tools", "-modeset", "-nvswitch0", "-caps/nvidia-cap1"} {
		tree.Write("dev/nvidia"+name, "")
	}
	tree.Write("proc/driver/nvidia/gpus/"+bus+"/information", fmt.Sprintf(
		"Model: \t\t %s\nIRQ:   \t\t 18\nGPU UUID: \t %s\nBus Type: \t PCIe\nBus Location: \t %s\nDevice Minor: \t %d\n", model, UUID(minor), bus, minor))
}

// Render adds a render node, of a vendor such as 0x1002.
func (tree Tree) Render(minor int, bus, vendor string) {
	name := fmt.Sprint("renderD", minor)
	tree.Write("dev/dri/"+name, "")
	tree.Write("sys/devices/"+bus+"/vendor", vendor+"\n")
	tree.Write("sys/class/drm/"+name+"/dev", fmt.Sprintf("226:%d\n", minor))
	require.NoError(tree.t, os.Symlink("../../../devices/"+bus, filepath.Join(tree.Root, "sys/class/drm", name, "device")))
}

// AMD adds a GPU at Bus(n), as a node of the kernel's topology after node 0, the CPU.
func (tree Tree) AMD(node, minor, n int, uniqueID uint64) {
	const properties = "sys/class/kfd/kfd/topology/nodes/%d/properties"
	tree.Render(minor, Bus(n), "0x1002")
	tree.Write(fmt.Sprintf(properties, 0), "cpu_cores_count 64\nsimd_count 0\ndrm_render_minor 0\n")
	tree.Write(fmt.Sprintf(properties, node), fmt.Sprintf(
		"simd_count 440\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %d\n", (0x1a+n)<<8, minor, uniqueID))
}

// Intel adds a GPU.
func (tree Tree) Intel(minor int, bus string, tiles int) {
	tree.Render(minor, bus, "0x8086")
	for tile := range tiles {
		tree.Write(fmt.Sprintf("sys/devices/%s/tile%d/gt0", bus, tile), "")
	}
}
