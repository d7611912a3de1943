package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

var square = worker.Register("square", func(_ context.Context, x int) (int, error) {
	return x * x, nil
})

func ExampleRegister() {
	// main, or TestMain, has called worker.Init.
	ctx := context.Background()
	p, err := mp.Start(ctx, square, 7)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Wait(ctx))
	// Output: 49 <nil>
}

var ErrOdd = worker.RegisterError("ErrOdd", errors.New("odd number"))

var halve = worker.Register("halve", func(_ context.Context, x int) (int, error) {
	if x%2 != 0 {
		return 0, fmt.Errorf("halving %d: %w", x, ErrOdd)
	}
	return x / 2, nil
})

func ExampleRegisterError() {
	ctx := context.Background()
	p, err := mp.Start(ctx, halve, 7)
	if err != nil {
		log.Fatal(err)
	}
	_, err = p.Wait(ctx)
	fmt.Println(err)
	fmt.Println(errors.Is(err, ErrOdd))
	// Output:
	// halving 7: odd number
	// true
}
