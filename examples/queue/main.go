// Queue connects a producer process to two consumer processes.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

type reading struct {
	Sensor string
	Value  int
}

type tally struct{ Readings, Sum int }

var produce = worker.Register("produce", func(ctx context.Context, q *mp.Queue[reading]) (struct{}, error) {
	for i := 1; i <= 10_000; i++ {
		if err := q.Put(ctx, reading{"probe", i}); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
})

var consume = worker.Register("consume", func(ctx context.Context, q *mp.Queue[reading]) (t tally, _ error) {
	for r, err := range q.All(ctx) {
		if err != nil {
			return t, err
		}
		t.Readings++
		t.Sum += r.Value
	}
	return t, nil
})

func main() {
	worker.Init()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	// On a cluster, WhenBuffered spares the producer a round trip for each message.
	q, err := mp.NewQueue[reading](ctx, mp.Capacity(1000), mp.WithReturnMode(mp.WhenBuffered))
	if err != nil {
		return err
	}
	var consumers []*mp.Process[tally]
	for range 2 {
		c, err := mp.Start(ctx, consume, q)
		if err != nil {
			return err
		}
		consumers = append(consumers, c)
	}
	producer, err := mp.Start(ctx, produce, q)
	if err != nil {
		return err
	}

	// Closing the queue lets the consumers drain it and stop, however the producer
	// ended.
	_, err = producer.Wait(ctx)
	if err := errors.Join(err, q.Close()); err != nil {
		return err
	}
	var total tally
	for _, c := range consumers {
		t, err := c.Wait(ctx)
		if err != nil {
			return err
		}
		total.Readings += t.Readings
		total.Sum += t.Sum
	}
	fmt.Printf("%d readings, which add up to %d\n", total.Readings, total.Sum)
	return nil
}
