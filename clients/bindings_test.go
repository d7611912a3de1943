//go:build dragonmp_clients

package clients_test

import (
	"math"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

func compileCPP(t *testing.T, source string, flags ...string) string {
	return compile(t, "g++", append(flags, "-std=c++17", "-pedantic", source)...)
}

func compileFortran(t *testing.T, source string, flags ...string) string {
	return compile(t, "gfortran", append(flags, "-std=f2018", "-J", t.TempDir(), "fortran/dragonmp.F90", source)...)
}

func TestCPP(t *testing.T) {
	onOneNodeAndThree(t, func() []string {
		return []string{compileCPP(t, "testdata/bindings/objects.cpp", "-fsanitize=address")}
	}, func(t *testing.T, paths []string) { testBinding(t, paths[0], "std::length_error") })
}

func TestFortran(t *testing.T) {
	onOneNodeAndThree(t, func() []string {
		return []string{compileFortran(t, "testdata/bindings/objects.f90", "-O2", "-fsanitize=address")}
	}, func(t *testing.T, paths []string) {
		testBinding(t, paths[0], "empty")
		out, err := testenv.Command(t, paths[0], "child").CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), "ERROR STOP dragonmp_open", "a failure with no stat stops the program")
	})
}

// testBinding runs one of testdata/bindings, as a command and as a worker.
func testBinding(t *testing.T, program, errorName string) {
	ctx := testenv.Context(t)
	nodes, err := mp.Nodes(ctx)
	require.NoError(t, err)
	mine, theirs, err := mp.Pipe[any](ctx)
	require.NoError(t, err)
	shared, err := mp.NewShared(ctx, "constant")
	require.NoError(t, err)
	sum := worker.External[[]float64, float64](program, "sum")
	group, err := mp.StartGroup(ctx, 2, sum, []float64{1, 2.5})
	require.NoError(t, err)

	payloads := []any{
		true, math.MinInt8, math.MinInt64, float32(1.5), 1 - 2i, "hé\x00!", "",
		[]int16{1, -2},
		[]float64{},
		[]complex64{1 + 2i, 3 + 4i},
		uint64(math.MaxUint64),
		[]byte{0, 255},
	}
	for _, payload := range payloads {
		require.NoError(t, mine.Send(ctx, payload))
	}
	p, err := mp.StartCommand(ctx, []string{program}, mp.OnNode(len(nodes)-1),
		mp.Give("go", theirs), mp.Give("shared", shared), mp.Give("group", group))
	require.NoError(t, err)
	_, err = p.Wait(ctx)
	require.NoError(t, err)
	for _, payload := range payloads {
		got, err := mine.Recv(ctx)
		require.NoError(t, err)
		require.Equal(t, payload, got)
	}

	sums, err := group.Wait(ctx)
	require.NoError(t, err)
	require.Equal(t, []float64{3.5, 3.5}, sums)
	_, err = callForeign[[]float64, float64](ctx, program, "sum", nil)
	var foreign *worker.ForeignError
	require.ErrorAs(t, err, &foreign)
	require.Equal(t, worker.ForeignError{Name: errorName, Message: "no numbers"}, *foreign)

	closed, err := mp.NewQueue[int](ctx)
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	_, err = callForeign[*mp.Queue[int], struct{}](ctx, program, "take", closed)
	require.ErrorIs(t, err, mp.ErrClosed)
}

func TestFortranDeclaresWhatTheHeaderDoes(t *testing.T) {
	find := func(path, pattern string) (found []string) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			found = append(found, match[1])
		}
		require.NotEmpty(t, found)
		return found
	}
	const header, module, constant = "c/dragonmp.h", "fortran/dragonmp/c.inc", `(DRAGONMP_\w+ = \d+)`
	require.ElementsMatch(t, find(header, constant), find(module, constant))
	// That one is for interpreters.
	require.ElementsMatch(t, find(header, `(?m)^\w[\w *]+(dragonmp_\w+)\(`), append(find(module, `'(dragonmp_\w+)'`), "dragonmp_set_check"))
}
