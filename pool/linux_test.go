//go:build linux

package pool_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var (
	initializerThread int

	noteThread = worker.Register("noteThread", func(context.Context, struct{}) (struct{}, error) {
		initializerThread = syscall.Gettid()
		return struct{}{}, nil
	})
	onSameThread = worker.Register("onSameThread", func(context.Context, int) (bool, error) {
		// Blocking gives the scheduler its chance to move this goroutine.
		time.Sleep(time.Microsecond)
		runtime.GC()
		return syscall.Gettid() == initializerThread, nil
	})
)

func TestTasksRunOnTheInitializersThread(t *testing.T) {
	t.Setenv("GOMAXPROCS", "4")
	eachStrategy(t, func(t *testing.T, s suite) {
		p := s.newPool(2, pool.Initializer(noteThread, struct{}{}))
		for _, opt := range []pool.CallOption{{}, pool.Timeout(time.Hour)} {
			same, err := pool.Map(s.ctx, p, onSameThread, upTo(20), opt)
			require.NoError(t, err)
			require.NotContains(t, same, false)
		}
	})
}

// BenchmarkIdle reports what a pool of two workers costs while it has no work:
// the CPU time of its owner, its workers and the agent, and a worker's private memory.
func BenchmarkIdle(b *testing.B) {
	for _, strategy := range []pool.Strategy{pool.Native, pool.Patched} {
		b.Run(strategy.String(), func(b *testing.B) {
			ctx := testenv.Context(b)
			births, err := mp.NewQueue[int](ctx)
			require.NoError(b, err)
			defer births.Free() //nolint:errcheck // the figures stand either way
			p, err := pool.New(ctx, pool.Workers(2), pool.WithStrategy(strategy), pool.Initializer(reportPID, births))
			require.NoError(b, err)
			defer p.Close()
			agents, err := pool.Map(ctx, p, getAgent, upTo(1000))
			require.NoError(b, err)
			require.NoError(b, births.Close())
			workers, errs := collect(births.All(ctx))
			require.Empty(b, errs)

			everyone := append([]int{os.Getpid(), agents[0]}, workers...)
			before := cpuTime(b, everyone)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(100*float64(cpuTime(b, everyone)-before)/float64(b.Elapsed()), "%core")
			b.ReportMetric(max(privateBytes(b, workers[0]), privateBytes(b, workers[1]))/1e6, "MB/worker")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func cpuTime(b *testing.B, pids []int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(threads) == 0 {
			b.Skip("this kernel keeps no scheduler statistics")
		}
		for _, path := range threads {
			data, err := os.ReadFile(path)
			require.NoError(b, err)
			var running time.Duration
			_, err = fmt.Sscan(string(data), &running)
			require.NoError(b, err)
			total += running
		}
	}
	return total
}

func privateBytes(b *testing.B, pid int) (total float64) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))
	require.NoError(b, err)
	for line := range strings.Lines(string(data)) {
		var field string
		var kib float64
		if _, err := fmt.Sscan(line, &field, &kib); err == nil && (field == "Private_Clean:" || field == "Private_Dirty:") {
			total += kib * 1024
		}
	}
	return total
}
