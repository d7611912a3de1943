package main

import (
	"context"
	"errors"
	"time"

	"dragonmp.example/mp"
	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var increment = worker.Register("increment", func(_ context.Context, x int) (int, error) { return x + 1, nil })

// withPool measures on a pool of two that has already started.
func withPool(strategy pool.Strategy, m func(context.Context, *pool.Pool, int) (time.Duration, error)) measure {
	return func(ctx context.Context, count int) (time.Duration, error) {
		p, err := pool.New(ctx, pool.Workers(2), pool.WithStrategy(strategy))
		if err != nil {
			return 0, err
		}
		elapsed, err := m(ctx, p, count)
		return elapsed, errors.Join(err, p.Close())
	}
}

func mapTrivial(strategy pool.Strategy, opts ...pool.CallOption) measure {
	return withPool(strategy, func(ctx context.Context, p *pool.Pool, count int) (time.Duration, error) {
		items := make([]int, count)
		for i := range items {
			items[i] = i
		}
		began := time.Now()
		results, err := pool.Map(ctx, p, increment, items, opts...)
		elapsed := time.Since(began)
		for i := 0; i < count && err == nil; i++ {
			err = expect(results[i], i+1, nil)
		}
		return elapsed, err
	})
}

func apply(strategy pool.Strategy) measure {
	return withPool(strategy, func(ctx context.Context, p *pool.Pool, count int) (time.Duration, error) {
		return timed(count, func(i int) error {
			result, err := pool.Apply(ctx, p, increment, i)
			return expect(result, i+1, err)
		})
	})
}

func startAndWait(ctx context.Context, count int) (time.Duration, error) {
	return timed(count, func(i int) error {
		child, err := mp.Start(ctx, increment, i)
		if err != nil {
			return err
		}
		result, err := child.Wait(ctx)
		return expect(result, i+1, err)
	})
}
