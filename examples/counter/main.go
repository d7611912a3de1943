// Counter has four processes add to one shared number.
package main

import (
	"context"
	"fmt"
	"log"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

var add = worker.Register("add", func(ctx context.Context, counter *mp.Value[int]) (struct{}, error) {
	for range 10_000 {
		if _, err := counter.Update(ctx, func(n int) int { return n + 1 }); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
})

func main() {
	worker.Init()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	counter, err := mp.NewValue(ctx, 0)
	if err != nil {
		return err
	}
	var adders []*mp.Process[struct{}]
	for range 4 {
		p, err := mp.Start(ctx, add, counter)
		if err != nil {
			return err
		}
		adders = append(adders, p)
	}
	for _, p := range adders {
		if _, err := p.Wait(ctx); err != nil {
			return err
		}
	}
	total, err := counter.Load(ctx)
	if err != nil {
		return err
	}
	fmt.Println("counter:", total)
	return nil
}
