// Bench measures this library beside its peers, in turns, and prints the medians
// and their ratios. Every measurement checks its results.
//
//	go run ./bench [-rounds N] [-run REGEXP] [-scale F]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"dragonmp.example/worker"
)

// A measure does something count times, and returns how long that took, not
// counting its set-up.
type measure func(ctx context.Context, count int) (time.Duration, error)

// A side is one of the two things that a case compares.
type side struct {
	name    string
	count   int
	measure measure
}

type benchmark struct {
	name       string
	ours, peer side
	goal       float64 // the least that the peer's time over ours should be; 0 for none
}

var errNotInstalled = errors.New("not installed")

func main() {
	rounds := flag.Int("rounds", 5, "how many times to measure each side")
	only := flag.String("run", "", "run only the cases that match this `regexp`")
	scale := flag.Float64("scale", 1, "multiply each case's number of operations by this")
	profile := flag.String("cpuprofile", "", "write the first process's CPU profile to this `file`")
	asJob := flag.String("as-job", "", "for the benchmark's own use: make one `measurement` under dragonrun")
	count := flag.Int("count", 1, "with -as-job, the number of operations")
	worker.Init()
	flag.Parse()
	log.SetFlags(0)
	work := func() error { return run(*only, *rounds, *scale) }
	if *asJob != "" {
		work = func() error { return measureAsJob(*asJob, *count) }
	}
	if err := profiled(*profile, work); err != nil {
		log.Fatal("bench: ", err)
	}
}

func profiled(profile string, work func() error) error {
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return work()
}

func run(only string, rounds int, scale float64) error {
	filter, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if rounds < 1 || !(scale > 0) {
		return errors.New("-rounds and -scale must be positive")
	}
	folder, err := scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	fmt.Println("| Case | dragonmp | Peer | Its time | Ratio | Goal |\n|---|--:|---|--:|--:|--:|")
	for _, b := range slices.Concat(benchmarks(), []benchmark{pythonClient()}, remoteBenchmarks(), fabricBenchmarks()) {
		if !filter.MatchString(b.name) {
			continue
		}
		row, err := b.compare(context.Background(), rounds, scale)
		if err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
		fmt.Println(row)
	}
	return nil
}

// compare measures the two sides in turns, so that noise hits both alike.
func (b benchmark) compare(ctx context.Context, rounds int, scale float64) (string, error) {
	var ours, theirs []float64
	for range rounds {
		t, err := b.ours.nanoseconds(ctx, scale)
		if errors.Is(err, errNotInstalled) {
			return fmt.Sprintf("| %s | %v | | | | |", b.name, err), nil
		}
		if err != nil {
			return "", err
		}
		ours = append(ours, t)
		if t, err = b.peer.nanoseconds(ctx, scale); err == nil {
			theirs = append(theirs, t)
		} else if !errors.Is(err, errNotInstalled) {
			return "", fmt.Errorf("%s: %w", b.peer.name, err)
		}
	}
	row := fmt.Sprintf("| %s | %s | %s |", b.name, format(median(ours)), b.peer.name)
	if len(theirs) == 0 {
		return row + " not installed | | |", nil
	}
	ratio, goal := median(theirs)/median(ours), ""
	if b.goal != 0 {
		if goal = fmt.Sprintf("%.3g", b.goal); ratio < b.goal {
			goal += " (missed)"
		}
	}
	return fmt.Sprintf("%s %s | %.3g | %s |", row, format(median(theirs)), ratio, goal), nil
}

// nanoseconds returns the time of one operation.
func (s side) nanoseconds(ctx context.Context, scale float64) (float64, error) {
	count := max(1, int(float64(s.count)*scale))
	elapsed, err := s.measure(ctx, count)
	return float64(elapsed) / float64(count), err
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func format(nanoseconds float64) string {
	unit := 0
	for ; nanoseconds >= 999.5 && unit < 3; unit++ {
		nanoseconds /= 1000
	}
	return fmt.Sprintf("%.3g %s", nanoseconds, []string{"ns", "µs", "ms", "s"}[unit])
}

// timed runs fn count times after warming it up, and returns how long that took.
func timed(count int, fn func(i int) error) (time.Duration, error) {
	if err := fn(0); err != nil {
		return 0, err
	}
	began := time.Now()
	for i := range count {
		if err := fn(i); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

// expect checks a result.
func expect[T comparable](got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("wrong result: got %v, want %v", got, want)
	}
	return err
}
