//go:build dragonmp_clients

package clients_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// dragonrun returns the launcher's path.
func dragonrun(t testing.TB) string { return testenv.Build(t, "dragonmp.example/cmd/dragonrun") }

var once sync.Map // of func() error, by command line

// runOnce runs a command that makes a file, the first time that any test asks.
func runOnce(t testing.TB, name string, args ...string) {
	t.Helper()
	do, _ := once.LoadOrStore(fmt.Sprintf("%q %q", name, args), sync.OnceValue(func() error {
		if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", name, err, out)
		}
		return nil
	}))
	require.NoError(t, do.(func() error)())
}

// libraryDir returns the folder of libdragonmp.so and dragonmp.pc, which goes with the run.
func libraryDir(t testing.TB) string {
	dir := filepath.Dir(dragonrun(t))
	runOnce(t, "make", "BUILD="+dir, "TAGS="+libraryTags())
	return dir
}

// libraryTags leaves out the one that only selects these tests, so that Go's cache serves.
func libraryTags() string {
	return strings.Join(slices.DeleteFunc(strings.Split(testenv.Tags(), ","), func(tag string) bool { return tag == "dragonmp_clients" }), ",")
}

var programs = struct {
	sync.Mutex
	paths map[string]string // by command line
}{paths: map[string]string{}}

// compile builds a program against the library, once, with the flags that pkg-config gives,
// and returns its path.
func compile(t testing.TB, compiler string, args ...string) string {
	t.Helper()
	dir := libraryDir(t)
	flags, err := exec.Command("pkg-config", "--cflags", "--libs", filepath.Join(dir, "dragonmp.pc")).Output()
	require.NoError(t, err)

	programs.Lock()
	key := fmt.Sprintf("%q %q", compiler, args)
	if programs.paths[key] == "" {
		programs.paths[key] = filepath.Join(dir, fmt.Sprintf("%s-%d", filepath.Base(compiler), len(programs.paths)))
	}
	path := programs.paths[key]
	programs.Unlock()

	runOnce(t, compiler, slices.Concat([]string{"-Wall", "-Wextra", "-Werror", "-o", path}, args, strings.Fields(string(flags)))...)
	return path
}
