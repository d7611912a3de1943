//go:build dragonmp_clients

package clients_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
)

const envBuilt = "DRAGONMP_TEST_BUILT"

// onOneNodeAndThree runs a test in this job, and then in one of three nodes, which gets
// the paths that build returned here.
func onOneNodeAndThree(t *testing.T, build func() []string, test func(t *testing.T, paths []string)) {
	t.Parallel()
	if built := os.Getenv(envBuilt); built != "" {
		nodes, err := mp.Nodes(testenv.Context(t))
		require.NoError(t, err)
		require.Len(t, nodes, 3)
		test(t, strings.Split(built, "\n"))
		return
	}
	name, paths := t.Name(), build()
	t.Run("here", func(t *testing.T) { test(t, paths) })
	t.Run("three nodes", func(t *testing.T) {
		self, err := os.Executable()
		require.NoError(t, err)
		cmd := testenv.Command(t, dragonrun(t), "--local-nodes", "3", self, "-test.v", "-test.run=^"+name+"$")
		cmd.Env = append(cmd.Env, envBuilt+"="+strings.Join(paths, "\n"))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "--- PASS: "+name+" ")
	})
}

// scriptEnv lets a Python script find the package, and the library in a folder.
func scriptEnv(t *testing.T, library string) []string {
	folder, err := filepath.Abs("python")
	require.NoError(t, err)
	return []string{"PYTHONPATH=" + folder, "PYTHONDONTWRITEBYTECODE=1", "DRAGONMP_LIBRARY=" + filepath.Join(library, "libdragonmp.so")}
}
