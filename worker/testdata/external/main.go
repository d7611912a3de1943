// Command external is a worker binary, with types of its own.
package main

import (
	"context"
	"fmt"
	"io"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

type vector struct{ X, Y int }

func main() {
	worker.Register("flip", func(_ context.Context, v vector) (vector, error) { return vector{v.Y, v.X}, nil })
	worker.Register("take", func(ctx context.Context, q *mp.Queue[int]) (int, error) { return q.Get(ctx) })
	worker.Register("fail", func(context.Context, int) (int, error) { return 0, fmt.Errorf("reading: %w", io.EOF) })
	worker.Init()
}
