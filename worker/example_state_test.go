package worker_test

import (
	"context"
	"fmt"
	"log"
	"regexp"

	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var (
	compiled = worker.RegisterState("compiled", func(_ context.Context, expr string) (*regexp.Regexp, error) {
		return regexp.Compile(expr)
	})
	firstMatch = worker.Register("firstMatch", func(_ context.Context, text string) (string, error) {
		re, err := compiled.Get()
		if err != nil {
			return "", err
		}
		return re.FindString(text), nil
	})
)

func ExampleRegisterState() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Workers(2), pool.Initializer(compiled.Init(), `\d+`))
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	fmt.Println(pool.Map(ctx, p, firstMatch, []string{"room 101", "catch-22"}))
	// Output: [101 22] <nil>
}
