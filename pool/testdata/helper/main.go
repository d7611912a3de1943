// Helper is a worker binary that imports nothing of the library but package worker.
package main

import (
	"context"
	"errors"
	"os"

	"dragonmp.example/worker"
)

var greeting = "hello"

func main() {
	worker.Register("setGreeting", func(_ context.Context, s string) (struct{}, error) {
		if s == "" {
			return struct{}{}, errors.New("the greeting is empty")
		}
		greeting = s
		return struct{}{}, nil
	})
	worker.Register("greet", func(_ context.Context, name string) (string, error) {
		return greeting + ", " + name, nil
	})
	worker.Register("exit", func(_ context.Context, code int) (int, error) {
		os.Exit(code)
		return 0, nil
	})
	worker.Init()
}
