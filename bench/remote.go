package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// onTwoNodes are the measurements that this program makes when it is run again
// under dragonrun. Each puts a queue on the node of its receiver.
var onTwoNodes = map[string]measure{
	"round-trip":  queueRoundTrip,
	"small":       oneWay(smallBytes),
	"bulk":        oneWay(largeBytes),
	"bulk-reused": oneWay(reusedBytes),
}

func measureAsJob(name string, count int) error {
	m := onTwoNodes[name]
	if m == nil {
		return fmt.Errorf("there is no measurement %q", name)
	}
	elapsed, err := m(context.Background(), count)
	fmt.Println(elapsed.Nanoseconds())
	return err
}

var (
	// scratch is the folder for what the benchmark builds and writes.
	scratch = sync.OnceValues(func() (string, error) { return os.MkdirTemp("", "dragonmp-bench") })

	tools = sync.OnceValues(func() (string, error) {
		folder, err := scratch()
		if err != nil {
			return "", err
		}
		build := exec.Command("go", "build", "-o", folder, "dragonmp.example/cmd/dragonrun", "dragonmp.example/bench/tcp", "dragonmp.example/bench/link")
		build.Stderr = os.Stderr
		return folder, build.Run()
	})
)

// reported runs a program that prints a number of nanoseconds.
func reported(ctx context.Context, env []string, argv ...string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(strings.TrimSpace(string(out)) + "ns")
}

// A link is a way of sending between two nodes.
type link struct {
	returnMode string
	tls        bool
	fabric     *fabric // nil for TCP
}

func (l link) String() string {
	if l.tls {
		return l.returnMode + ", TLS"
	}
	return l.returnMode
}

func (l link) side(count int, name string) side {
	return ours(count, func(ctx context.Context, count int) (time.Duration, error) {
		folder, err := tools()
		if err != nil {
			return 0, err
		}
		self, err := os.Executable()
		if err != nil {
			return 0, err
		}
		dragonrun, transport, env := filepath.Join(folder, "dragonrun"), "tcp", []string(nil)
		if l.fabric != nil {
			transport = "hsta"
			if env, err = l.fabric.choose(ctx, dragonrun); err != nil {
				return 0, err
			}
		}
		return reported(ctx, append(env, "DRAGON_USER_RETURN_WHEN_MODE="+l.returnMode),
			dragonrun, "--local-nodes=2", "--transport="+transport, "--no-tls="+strconv.FormatBool(!l.tls),
			self, "-as-job", name, "-count", strconv.Itoa(count))
	})
}

func plainTCP(count int, name string) side {
	return side{"plain TCP", count, func(ctx context.Context, count int) (time.Duration, error) {
		folder, err := tools()
		if err != nil {
			return 0, err
		}
		return reported(ctx, nil, filepath.Join(folder, "tcp"), name, strconv.Itoa(count))
	}}
}

// remoteBenchmarks has goals only for TLS off: the round trip in the default return
// mode, and the streams under WHEN_BUFFERED.
func remoteBenchmarks() (all []benchmark) {
	for _, l := range []link{{"WHEN_DEPOSITED", false, nil}, {"WHEN_BUFFERED", false, nil}, {"WHEN_DEPOSITED", true, nil}, {"WHEN_BUFFERED", true, nil}} {
		var tripGoal, smallGoal, bulkGoal float64
		messages := 5000
		if l.returnMode == "WHEN_BUFFERED" {
			messages = 500_000
		}
		if !l.tls && l.returnMode == "WHEN_BUFFERED" {
			smallGoal, bulkGoal = 20, 0.5
		} else if !l.tls {
			tripGoal = 0.2
		}
		all = append(all,
			benchmark{fmt.Sprintf("Remote round trip, 64 bytes (%v)", l), l.side(4000, "round-trip"), plainTCP(10_000, "round-trip"), tripGoal},
			benchmark{fmt.Sprintf("Remote one way, 64 bytes (%v)", l), l.side(messages, "small"), python(3000, "manager_queue"), smallGoal},
			benchmark{fmt.Sprintf("Remote one way, 1 MiB, Get (%v)", l), l.side(500, "bulk"), plainTCP(1000, "bulk"), bulkGoal},
			benchmark{fmt.Sprintf("Remote one way, 1 MiB, GetInto (%v)", l), l.side(500, "bulk-reused"), plainTCP(1000, "bulk"), bulkGoal},
		)
	}
	return all
}
