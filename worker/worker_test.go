package worker_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type none = struct{}

// call runs fn in a process, which must start.
func call[A, R any](t *testing.T, fn *worker.Func[A, R], arg A, opts ...mp.Option) (R, error) {
	t.Helper()
	ctx := testenv.Context(t)
	p, err := mp.Start(ctx, fn, arg, opts...)
	require.NoError(t, err)
	return p.Wait(ctx)
}

func exitOf(t *testing.T, err error) *mp.ExitError {
	t.Helper()
	var exit *mp.ExitError
	require.ErrorAs(t, err, &exit)
	return exit
}

func panicOf(fn func()) (message string) {
	defer func() { message = fmt.Sprint(recover()) }()
	fn()
	return ""
}

func nothing[A, R any](context.Context, A) (result R, err error) { return result, nil }

type secretive struct{ hidden int }

func (s secretive) Error() string { return fmt.Sprint(s.hidden) }

func TestRegistrationPanicsWithTheReason(t *testing.T) {
	for want, register := range map[string]func(){
		`Register\(""\): the name is empty`:           func() { worker.Register("", nothing[int, int]) },
		`Register\("lineage"\): another function`:     func() { worker.Register("lineage", nothing[int, int]) },
		`Register\("f"\): the function is nil`:        func() { worker.Register[int, int]("f", nil) },
		`Register\("f"\): argument: .*chan int`:       func() { worker.Register("f", nothing[chan int, int]) },
		`Register\("f"\): result: .*func\(\)`:         func() { worker.Register("f", nothing[int, map[string]func()]) },
		`Register\("f"\): argument: .*hidden`:         func() { worker.Register("f", nothing[[]*secretive, int]) },
		`External\("", "f"\): the executable`:         func() { worker.External[int, int]("", "f") },
		`External\("x", ""\): the name is empty`:      func() { worker.External[int, int]("x", "") },
		`External\("x", "f"\): result: .*chan int`:    func() { worker.External[int, chan int]("x", "f") },
		`RegisterError\(""\): it needs a name`:        func() { _ = worker.RegisterError("", errQuota) },
		`RegisterError\("e"\): it needs .* an error`:  func() { _ = worker.RegisterError("e", nil) },
		`RegisterError\("io.EOF"\): another error`:    func() { _ = worker.RegisterError("io.EOF", errQuota) },
		`RegisterErrorType\("e"\): .*hidden`:          func() { worker.RegisterErrorType[secretive]("e") },
		`RegisterErrorType\("lineError"\): .*another`: func() { worker.RegisterErrorType[*lineError]("lineError") },
	} {
		assert.Regexp(t, want, panicOf(register))
	}
}

var registerLate = testenv.NewProgram("registerLate", func(ctx context.Context) error {
	p, err := mp.Start(ctx, worker.Register("late", nothing[int, int]), 1)
	if err == nil {
		_, err = p.Wait(ctx)
	}
	return err
})

func TestRegisteringAfterInitIsExplained(t *testing.T) {
	out, err := registerLate.Command(t).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), `has no function "late"; call worker.Register for it before worker.Init`)
}

// lineage describes its process, and that many generations below it.
var lineage *worker.Func[int, []worker.Info]

func init() {
	lineage = worker.Register("lineage", func(ctx context.Context, below int) ([]worker.Info, error) {
		if below == 0 {
			return []worker.Info{worker.Self()}, nil
		}
		p, err := mp.Start(ctx, lineage, below-1)
		if err != nil {
			return nil, err
		}
		rest, err := p.Wait(ctx)
		return append([]worker.Info{worker.Self()}, rest...), err
	})
}

func TestSelf(t *testing.T) {
	host := testenv.FirstHost(t)
	first := worker.Info{Size: 1, Host: host, PID: os.Getpid()}
	assert.Equal(t, first, worker.Self())

	line, err := call(t, lineage, 2, mp.Name("eldest"), mp.OnNode(0))
	require.NoError(t, err)
	require.Len(t, line, 3)
	assert.Equal(t, worker.Info{Size: 1, Host: host, PID: line[0].PID, Name: "eldest", ParentPID: first.PID}, line[0])
	for i, child := range line[1:] {
		assert.Equal(t, "lineage", child.Name)
		assert.Equal(t, line[i].Name, child.ParentName)
		assert.Equal(t, line[i].PID, child.ParentPID)
		assert.NotEqual(t, line[i].PID, child.PID)
	}
	assert.Equal(t, first, worker.Self())
}

var shownName = worker.Register("shownName", func(context.Context, none) (string, error) {
	name, err := os.ReadFile("/proc/self/comm")
	return string(name), err
})

func TestNameShowsInTop(t *testing.T) {
	if runtime.GOOS != "linux" || strings.Contains(testenv.Tags(), "dragonmp_portable") {
		t.Skip("only Linux lets a process rename itself")
	}
	name, err := call(t, shownName, none{}, mp.Name("indexer"))
	require.NoError(t, err)
	assert.Equal(t, "indexer\n", name)
}
