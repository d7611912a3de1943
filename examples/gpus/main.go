// Gpus runs a pool with one worker for each GPU, and has each say what it was given.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"dragonmp.example/pool"
	"dragonmp.example/worker"
)

var shares = flag.Int("shares", 1, "workers on each GPU")

// A GPU library that this function loaded would see one device, and number it 0.
var describe = worker.Register("describe", func(context.Context, struct{}) (string, error) {
	self := worker.Self()
	line := fmt.Sprintf("worker %d on %s has %s", self.Rank, self.Host, strings.Join(self.Devices, ", "))
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"} {
		if value, set := os.LookupEnv(name); set {
			line += fmt.Sprintf(" %s=%s", name, value)
		}
	}
	return line, nil
})

func main() {
	flag.Parse()
	worker.Init()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	p, err := pool.New(ctx, pool.GPUs(1), pool.Shares(*shares))
	if err != nil {
		return err
	}
	defer p.Close()
	lines, err := pool.Broadcast(ctx, p, describe, struct{}{})
	if err != nil {
		return err
	}
	fmt.Println(strings.Join(lines, "\n"))
	return nil
}
