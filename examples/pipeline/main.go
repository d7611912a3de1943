// Pipeline sends rows of numbers through programs in C, Fortran, C++ and Python, and
// checks what comes back. The stages are spread over the job's nodes.
//
//	make -C clients && make -C examples/pipeline
//	export PYTHONPATH=$PWD/clients/python
//	examples/pipeline/build/pipeline
//	dragonrun --local-nodes 3 examples/pipeline/build/pipeline
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

// Each row is a matrix of 3 by 4, stored by columns.
const rows, height, width = 1000, 3, 4

// Each stage reads from "in" until its end, writes to "out", and notes its node in "nodes".
var stages = []struct{ language, program string }{
	{"C", "scale"}, {"Fortran", "transpose"}, {"C++", "accumulate"}, {"Python", "square.py"},
}

type end = *mp.Conn[[]float64]

func main() {
	worker.Init()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	nodes, err := mp.NewDict[string, int](ctx)
	if err != nil {
		return err
	}
	first, last, processes, err := startStages(ctx, nodes)
	if err != nil {
		return err
	}
	fed := make(chan error, 1)
	go func() { fed <- errors.Join(feed(ctx, first), first.Close()) }()
	// If a stage dies, its pipes close, and so all of the others end too.
	err = errors.Join(check(ctx, last), last.Close(), <-fed)
	for _, p := range processes {
		_, failure := p.Wait(ctx)
		err = errors.Join(err, failure)
	}
	if err != nil {
		return err
	}
	ranOn, err := nodes.Copy(ctx)
	for _, stage := range stages {
		fmt.Printf("%s ran on node %d\n", stage.language, ranOn[stage.language])
	}
	fmt.Println(rows, "rows came back right")
	return err
}

// startStages returns the two ends of the chain.
func startStages(ctx context.Context, nodes *mp.Dict[string, int]) (first, last end, processes []*mp.Process[struct{}], err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, nil, err
	}
	all, err := mp.Nodes(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if last, first, err = mp.Pipe[[]float64](ctx, mp.OneWay()); err != nil {
		return nil, nil, nil, err
	}
	for i, stage := range stages {
		node := mp.OnNode((i + 1) % len(all))
		next, out, err := mp.Pipe[[]float64](ctx, mp.OneWay(), node)
		if err != nil {
			return nil, nil, nil, err
		}
		p, err := mp.StartCommand(ctx, []string{filepath.Join(filepath.Dir(self), stage.program)},
			node, mp.Give("in", last), mp.Give("out", out), mp.Give("nodes", nodes))
		// An end stays open while anyone holds it, and these two are now the stage's.
		if err = errors.Join(err, last.Close(), out.Close()); err != nil {
			return nil, nil, nil, err
		}
		processes, last = append(processes, p), next
	}
	return first, last, processes, nil
}

func input(n int) []float64 {
	row := make([]float64, height*width)
	for i := range row {
		row[i] = float64(n + i*i)
	}
	return row
}

func feed(ctx context.Context, first end) error {
	for n := range rows {
		if err := first.Send(ctx, input(n)); err != nil {
			return err
		}
	}
	return nil
}

// expected does the work of all four stages.
func expected(row []float64) (want []float64) {
	sum := 0.0
	for i := range height {
		for j := range width {
			sum += row[i+j*height] / 2
			want = append(want, sum*sum)
		}
	}
	return want
}

func check(ctx context.Context, last end) error {
	n := 0
	for got, err := range last.All(ctx) {
		if err != nil {
			return err
		}
		if want := expected(input(n)); !slices.Equal(got, want) {
			return fmt.Errorf("row %d is %v, and should be %v", n, got, want)
		}
		n++
	}
	if n != rows {
		return fmt.Errorf("%d of %d rows came back", n, rows)
	}
	return nil
}
