// Driver runs its tasks in another program, primeworker, which it finds in its
// own folder or in PATH:
//
//	go install ./cmd/dragonrun ./examples/driver ./examples/primeworker
//	dragonrun driver
package main

import (
	"context"
	"fmt"
	"log"

	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

// span need only have the same fields as the worker's own type.
type span struct{ From, To int }

var countPrimes = worker.External[span, int]("primeworker", "countPrimes")

func main() {
	worker.Init()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	const limit, step = 1_000_000, 50_000
	var spans []span
	for from := 0; from < limit; from += step {
		spans = append(spans, span{from, from + step})
	}
	p, err := pool.New(ctx)
	if err != nil {
		return err
	}
	defer p.Close()
	counts, err := pool.Map(ctx, p, countPrimes, spans)
	if err != nil {
		return err
	}
	total := 0
	for _, n := range counts {
		total += n
	}
	fmt.Printf("%d primes below %d\n", total, limit)
	return nil
}
