// Crash shows a pool going on after one item kills its worker and another hangs.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"syscall"
	"time"

	"dragonmp.example/mp"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

// square stands in for a C library with two bugs.
var square = worker.Register("square", func(_ context.Context, x int) (int, error) {
	switch x {
	case 2:
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case 4:
		time.Sleep(time.Hour)
	}
	return x * x, nil
})

func main() {
	worker.Init()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		return err
	}
	defer p.Close()

	inputs := slices.Values([]int{1, 2, 3, 4, 5})
	for result, err := range pool.IMap(ctx, p, square, inputs, pool.Timeout(time.Second)) {
		var exit *mp.ExitError
		switch {
		case err == nil:
			fmt.Println(result)
		case errors.Is(err, context.DeadlineExceeded):
			fmt.Println("timed out")
		case errors.As(err, &exit):
			fmt.Println("worker died:", exit.Signal)
		default:
			return err
		}
	}
	return nil
}
