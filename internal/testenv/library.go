package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// CompileLibrary makes a shared library from a C file. With no compiler it skips
// the test, unless the build tag dragonmp_hpc is set.
func CompileLibrary(t testing.TB, source, path string, flags ...string) {
	if _, err := exec.LookPath("cc"); err != nil && !strings.Contains(Tags(), "dragonmp_hpc") {
		t.Skip("there is no C compiler")
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	out, err := exec.CommandContext(Context(t), "cc", append(flags, "-shared", "-fPIC", "-o", path, source)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
