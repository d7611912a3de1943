// First is the least program with a pool, for timing its start. It prints its one result
// with the id of the worker that gave it, and ends when its input does.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var square = worker.Register("square", func(_ context.Context, x int) ([2]int, error) {
	return [2]int{x * x, os.Getpid()}, nil
})

func main() {
	worker.Init()
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	result, err := pool.Apply(ctx, p, square, 7)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result[0], result[1])
	_, _ = io.Copy(io.Discard, os.Stdin)
	if err := p.Close(); err != nil {
		log.Fatal(err)
	}
}
