//go:build dragonmp_steps

package shm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A scenario is one call, which a real process dies or pauses in at every step.
type scenario struct {
	name string
	// setUp makes the objects, and returns the one that the calls are for.
	setUp func(w *world) ID
	// first is what the victim does unharmed, and call is what it is harmed in.
	first []Call
	call  Call
	// waiter, if it has an Op, is asleep in another process beforehand.
	waiter Call
	// meanwhile runs between the death and the repair, and in every pause.
	meanwhile func(w *world)
	// outcomes are the allowed results of [world.describe], from the call not
	// having happened to its having happened. A later death never goes back.
	outcomes []string
}

// A world is one trial of a scenario.
type world struct {
	*rig
	*process // a survivor
	id       ID
	victim   Owner
	a, b     uint64   // replace the call's A and B, if setUp sets them
	early    []string // the messages that meanwhile took
	fillers  int      // how many that meanwhile sent are still due
}

// orders tell a victim what to do.
type orders struct {
	Scenario int
	Dir      string
	Self     Owner
	Object   ID
	A, B     uint64
	KillAt   int64 // 0 to pause at every step
}

const ordersVariable = "DRAGONMP_TEST_VICTIM"

func init() {
	victimMain = func() {
		if text := os.Getenv(ordersVariable); text != "" {
			if err := obey(text); err != nil {
				fmt.Fprintln(os.Stderr, "victim:", err)
				syscall.Exit(1)
			}
			syscall.Exit(0)
		}
	}
}

func obey(text string) error {
	var o orders
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	n, err := Attach(os.NewFile(3, "shm"), o.Self, o.Dir, func() bool { return os.Getppid() != 1 })
	if err != nil {
		return err
	}
	p, s := &process{Node: n}, scenarios[o.Scenario]
	for _, c := range s.first {
		c.Object = o.Object
		if err := p.do(c).err; err != nil {
			return err
		}
	}
	// A signal can take effect after kill has returned, so neither case goes
	// straight on.
	var steps atomic.Int64
	beforeStep = func() {
		switch o.KillAt {
		case 0:
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			_, _ = os.Stdin.Read(make([]byte, 1))
		case steps.Add(1):
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			time.Sleep(time.Hour)
		}
	}
	s.call.Object = o.Object
	if o.A != 0 {
		s.call.A, s.call.B = o.A, o.B
	}
	return p.do(s.call).err
}

// runVictim calls paused at each of the victim's pauses, and reports whether it
// completed its call. Either way it has ended without cleaning up.
func (w *world) runVictim(t *testing.T, o orders, paused func()) (completed bool) {
	text, err := json.Marshal(o)
	require.NoError(t, err)
	program, err := os.Executable()
	require.NoError(t, err)
	input, resume, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	defer resume.Close()
	pid, err := syscall.ForkExec(program, []string{program}, &syscall.ProcAttr{
		Env:   []string{ordersVariable + "=" + string(text), "GOMAXPROCS=1"},
		Files: []uintptr{input.Fd(), 1, 2, w.File().Fd()},
	})
	require.NoError(t, err)
	ended := false
	defer func() {
		if !ended {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
	}()
	for {
		var status syscall.WaitStatus
		if _, err = syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); errors.Is(err, syscall.EINTR) {
			continue
		}
		require.NoError(t, err)
		if ended = !status.Stopped(); ended {
			require.True(t, status == 0 || status.Signal() == syscall.SIGKILL, "the victim failed: status %#x", status)
			return status == 0
		}
		paused()
		require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
		_, err = resume.Write([]byte{0})
		require.NoError(t, err)
	}
}

// trial runs a scenario once, on fresh memory.
func trial(t *testing.T, index int, killAt int64) (outcome string, completed bool) {
	s, r := scenarios[index], newRig(t, 1<<20)
	w := &world{rig: r, process: r.attach(), victim: r.admit()}
	if s.setUp != nil {
		w.id = s.setUp(w)
	}
	var parking ID
	var leader, waiter *sleeper
	if s.waiter.Object = w.id; s.waiter.Op != OpCreate {
		p := r.attach()
		parking, leader = p.parkLeader()
		waiter = p.start(s.waiter)
	}

	var strays []ID
	meddle := func() {
		if s.meanwhile != nil {
			s.meanwhile(w)
		}
		// The table and the memory pool may be busy, but they never block or break.
		if res := w.attempt(createCell(fill('x', 200))); res.err == nil {
			strays = append(strays, res.id)
		}
		strays = slices.DeleteFunc(strays, func(id ID) bool { return w.attempt(on(OpFree, id)).err == nil })
	}
	completed = w.runVictim(t, orders{index, r.dir, w.victim, w.id, w.a, w.b, killAt}, meddle)
	if !completed {
		meddle()
	}
	r.reap(w.victim)

	var parts []string
	if waiter != nil {
		if waiter.settle() {
			parts = append(parts, "woke("+describeResult(waiter.res)+")")
		} else {
			require.ErrorIs(t, waiter.stop().err, context.Canceled)
			require.ErrorIs(t, waiter.p.poll(s.waiter).err, ErrWouldBlock, "the waiter was left asleep")
		}
		leader.stop()
		strays = append(strays, parking)
	}
	r.check()
	for _, id := range strays {
		w.must(on(OpFree, id))
	}
	parts = append(parts, w.describe()...)
	r.requireEmpty()
	return strings.Join(parts, " "), completed
}

// attempt is try for a call that the victim may be in the way of.
func (w *world) attempt(c Call) result {
	res := w.try(c)
	if !wouldBlock(res.err) {
		require.NoError(w.rig.t, res.err)
	}
	return res
}

// describe uses, describes and frees every object, in the table's order.
func (w *world) describe() (parts []string) {
	for index := range w.headersUsed() {
		o := objectAt(index)
		if kind := w.spec(o).Kind; kind != 0 {
			id := ID{uint32(index), uint32(w.load(uint64(o.latch())) >> 32)}
			parts = append(parts, describers[kind](w, id))
			w.check()
			w.must(on(OpFree, id))
		}
	}
	return parts
}

func describeResult(res result) string {
	if res.err != nil {
		return res.err.Error()
	}
	return label(res.out)
}

// stride thins the sweep under the race detector, where a process starts slowly.
func stride() int64 {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 7
	}
	return 1
}

func TestKillAtEveryStep(t *testing.T) {
	for index, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			reached, completed := 0, false
			for killAt := int64(1); !completed && !t.Failed(); killAt += stride() {
				t.Run(fmt.Sprint(killAt), func(t *testing.T) {
					var outcome string
					outcome, completed = trial(t, index, killAt)
					allowed := s.outcomes[reached:]
					if completed {
						allowed = s.outcomes[len(s.outcomes)-1:]
					} else if killAt == 1 {
						allowed = s.outcomes[:1]
					}
					require.Contains(t, allowed, outcome)
					reached += slices.Index(s.outcomes[reached:], outcome)
				})
				require.Less(t, killAt, int64(2000), "the call never completes")
			}
		})
	}
}

func TestPauseAtEveryStep(t *testing.T) {
	for index, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			outcome, completed := trial(t, index, 0)
			require.True(t, completed)
			require.Equal(t, s.outcomes[len(s.outcomes)-1], outcome)
		})
	}
}

func TestEveryOpHasAScenario(t *testing.T) {
	var missing []int
	for op := range opCount {
		swept := slices.ContainsFunc(scenarios, func(s scenario) bool { return s.call.Op == op })
		if !swept && op != opBury && op != opLimbo { // only the agent does these
			missing = append(missing, int(op))
		}
	}
	require.Empty(t, missing, "add scenarios for these ops")
}

// Close may follow at once, and unmaps the bell.
func TestCancelledCallTouchesNothingAfterItReturns(t *testing.T) {
	p := newRig(t, 1<<20).attach()
	var s atomic.Pointer[sleeper]
	late := make(chan bool, 1)
	var once atomic.Bool
	beforeStep = func() {
		if strings.Contains(string(debug.Stack()), "created by context.") && !once.Swap(true) {
			select {
			case <-s.Load().done:
				late <- true
				select {} // the test has failed, and the write would crash it
			case <-time.After(3 * longestSleep):
				late <- false
			}
		}
	}
	s.Store(p.start(on(OpAwaitNote, p.cell(nil))))
	s.Load().stop()
	defer func() { beforeStep = nil }()
	require.False(t, <-late)
}
