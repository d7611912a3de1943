// Primeworker is the worker binary of the driver example.
package main

import (
	"context"
	"log"

	"dragonmp.example/worker"
)

type interval struct{ From, To int }

var _ = worker.Register("countPrimes", func(_ context.Context, in interval) (count int, _ error) {
	for n := in.From; n < in.To; n++ {
		if isPrime(n) {
			count++
		}
	}
	return count, nil
})

func isPrime(n int) bool {
	for d := 2; d*d <= n; d++ {
		if n%d == 0 {
			return false
		}
	}
	return n >= 2
}

func main() {
	worker.Init()
	log.Fatal("primeworker is started by the driver example; run that instead")
}
