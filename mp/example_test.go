//nolint:errcheck // deferred clean-up reads as it would in a program
package mp_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

var square = worker.Register("square", func(_ context.Context, x int) (int, error) {
	return x * x, nil
})

func ExampleStart() {
	ctx := context.Background()
	p, err := mp.Start(ctx, square, 12)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Wait(ctx))
	// Output: 144 <nil>
}

func ExampleStartCommand() {
	ctx := context.Background()
	p, err := mp.StartCommand(ctx, []string{"sh", "-c", "echo hello, $WHO; exit 3"},
		mp.Env("WHO=world"), mp.Stdout(os.Stdout))
	if err != nil {
		log.Fatal(err)
	}
	_, err = p.Wait(ctx)
	if exit, ok := errors.AsType[*mp.ExitError](err); ok {
		fmt.Println("exit code", exit.Code)
	}
	// Output:
	// hello, world
	// exit code 3
}

var countdown = worker.Register("countdown", func(ctx context.Context, q *mp.Queue[int]) (struct{}, error) {
	defer q.Close()
	for n := 3; n > 0; n-- {
		if err := q.Put(ctx, n); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
})

func ExampleQueue() {
	ctx := context.Background()
	q, err := mp.NewQueue[int](ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer q.Free()

	p, err := mp.Start(ctx, countdown, q)
	if err != nil {
		log.Fatal(err)
	}
	for n, err := range q.All(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(n)
	}
	if _, err := p.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 3
	// 2
	// 1
}

func ExampleLock() {
	ctx := context.Background()
	lock, err := mp.NewLock(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer lock.Free()

	if err := lock.Lock(ctx); err != nil {
		log.Fatal(err)
	}
	defer lock.Unlock()
	fmt.Println("no other process is here")
	// Output: no other process is here
}

var dieHolding = worker.Register("dieHolding", func(ctx context.Context, lock *mp.Lock) (struct{}, error) {
	err := lock.Lock(ctx)
	if err == nil {
		os.Exit(1)
	}
	return struct{}{}, err
})

func ExampleLock_Recover() {
	ctx := context.Background()
	lock, err := mp.NewLock(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer lock.Free()

	p, err := mp.Start(ctx, dieHolding, lock)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := p.Wait(ctx); err != nil {
		fmt.Println("the holder died")
	}

	err = lock.Lock(ctx)
	if errors.Is(err, mp.ErrOwnerDied) {
		err = lock.Recover(ctx)
		fmt.Println("recovered; what the lock guards may be half changed")
	}
	if err != nil {
		log.Fatal(err)
	}
	defer lock.Unlock()
	// Output:
	// the holder died
	// recovered; what the lock guards may be half changed
}

var increment = worker.Register("increment", func(ctx context.Context, counter *mp.Value[int]) (int, error) {
	return counter.Update(ctx, func(n int) int { return n + 1 })
})

func ExampleValue() {
	ctx := context.Background()
	counter, err := mp.NewValue(ctx, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer counter.Free()

	processes := make([]*mp.Process[int], 3)
	for i := range processes {
		if processes[i], err = mp.Start(ctx, increment, counter); err != nil {
			log.Fatal(err)
		}
	}
	for _, p := range processes {
		if _, err := p.Wait(ctx); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(counter.Load(ctx))
	// Output: 3 <nil>
}
