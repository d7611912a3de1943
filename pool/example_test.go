package pool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

// Functions are registered in package-level variables, and main (here TestMain)
// begins with worker.Init.
var (
	cube = worker.Register("cube", func(_ context.Context, x int) (int, error) {
		return x * x * x, nil
	})
	shout = worker.Register("shout", func(_ context.Context, word string) (string, error) {
		if word == "" {
			return "", errors.New("nothing to shout")
		}
		return strings.ToUpper(word), nil
	})
	nap = worker.Register("nap", func(ctx context.Context, d time.Duration) (string, error) {
		select {
		case <-time.After(d):
			return "rested", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	crashOnce = worker.Register("crashOnce", func(_ context.Context, marker string) (string, error) {
		if os.Mkdir(marker, 0o700) == nil {
			os.Exit(1)
		}
		return "survived", nil
	})

	prices     map[string]int // each worker has its own
	loadPrices = worker.Register("loadPrices", func(_ context.Context, table map[string]int) (struct{}, error) {
		prices = table
		return struct{}{}, nil
	})
	price = worker.Register("price", func(_ context.Context, item string) (int, error) {
		return prices[item], nil
	})
)

func ExampleMap() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	cubes, err := pool.Map(ctx, p, cube, []int{1, 2, 3, 4})
	fmt.Println(cubes, err)
	// Output: [1 8 27 64] <nil>
}

func ExampleIMap() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	for word, err := range pool.IMap(ctx, p, shout, strings.SplitSeq("one,,three", ",")) {
		if err != nil {
			fmt.Println(err) // the other items go on
			continue
		}
		fmt.Println(word)
	}
	// Output:
	// ONE
	// pool: item 1: nothing to shout
	// THREE
}

func ExampleApplyAsync() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	number := pool.ApplyAsync(ctx, p, cube, 3)
	word := pool.ApplyAsync(ctx, p, shout, "hello")
	fmt.Println(number.Get(ctx))
	fmt.Println(word.Get(ctx))
	// Output:
	// 27 <nil>
	// HELLO <nil>
}

func ExampleTimeout() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	_, err = pool.Apply(ctx, p, nap, time.Hour, pool.Timeout(10*time.Millisecond))
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output: true
}

func ExampleRetries() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	// The first attempt takes its worker down with it.
	fmt.Println(pool.Apply(ctx, p, crashOnce, filepath.Join(dir, "crashed"), pool.Retries(1)))
	// Output: survived <nil>
}

func ExampleInitializer() {
	ctx := context.Background()
	table := map[string]int{"tea": 3, "cake": 5}
	p, err := pool.New(ctx, pool.Workers(2), pool.Initializer(loadPrices, table))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	// The table went to each worker once, and not with every item.
	fmt.Println(pool.Map(ctx, p, price, []string{"cake", "tea", "cake"}))
	// Output: [5 3 5] <nil>
}

func ExamplePool_Stats() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	if _, err := pool.Map(ctx, p, cube, make([]int, 1000)); err != nil {
		log.Fatal(err)
	}

	stats, err := p.Stats(ctx)
	if err != nil {
		log.Fatal(err)
	}
	var items int64
	for _, w := range stats.Workers {
		items += w.Items // each also has its time computing and its time waiting
	}
	fmt.Println(len(stats.Workers), "workers,", items, "items done,", stats.Queued, "queued")
	// Output: 2 workers, 1000 items done, 0 queued
}
