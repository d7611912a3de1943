// Command noinit forgets to call worker.Init.
package main

import (
	"context"
	"fmt"
	"os"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

var double = worker.Register("double", func(_ context.Context, x int) (int, error) { return 2 * x, nil })

func main() {
	fmt.Println("main runs")
	if _, err := mp.Start(context.Background(), double, 1); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
