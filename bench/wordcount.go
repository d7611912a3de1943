package main

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"dragonmp.example/examples/wordcount/words"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var count = worker.Register("count", words.Count)

type corpus struct {
	groups [][]string
	total  map[string]int // counted sequentially, which also fills the page cache
}

var goSource = sync.OnceValues(func() (c corpus, err error) {
	folder, err := words.GoSource()
	if err == nil {
		c.groups, err = words.Groups(folder)
	}
	if err == nil {
		c.total, err = words.Count(context.Background(), slices.Concat(c.groups...))
	}
	return c, err
})

// countWords times a whole count on all cores, the start of any workers included.
func countWords(spread func(ctx context.Context, groups [][]string, total map[string]int) error) measure {
	return func(ctx context.Context, times int) (elapsed time.Duration, err error) {
		c, err := goSource()
		for ; times > 0 && err == nil; times-- {
			total := map[string]int{}
			runtime.GC()
			began := time.Now()
			err = spread(ctx, c.groups, total)
			elapsed += time.Since(began)
			err = expect(maps.Equal(total, c.total), true, err)
		}
		return elapsed, err
	}
}

func onPool(ctx context.Context, groups [][]string, total map[string]int) error {
	p, err := pool.New(ctx)
	if err != nil {
		return err
	}
	for counts, err := range pool.IMapUnordered(ctx, p, count, slices.Values(groups)) {
		if err != nil {
			return errors.Join(err, p.Terminate())
		}
		words.Merge(total, counts)
	}
	return p.Close()
}

func onGoroutines(ctx context.Context, groups [][]string, total map[string]int) error {
	results := make(chan map[string]int, len(groups))
	var merging sync.WaitGroup
	merging.Go(func() {
		for counts := range results {
			words.Merge(total, counts)
		}
	})
	var counting errgroup.Group
	counting.SetLimit(runtime.GOMAXPROCS(0))
	for _, group := range groups {
		counting.Go(func() error {
			counts, err := words.Count(ctx, group)
			results <- counts
			return err
		})
	}
	err := counting.Wait()
	close(results)
	merging.Wait()
	return err
}
