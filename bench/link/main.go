// Link times 1 MiB messages between two processes on loopback, over a link of the
// high-speed transport or with the library's own tool.
//
//	link ofi|ucx COUNT LIBRARY-FOLDER
//	link fi_pingpong|ucx_perftest COUNT
//
// Ofi goes back and forth as fi_pingpong does, and ucx streams as ucx_perftest does.
// It prints the nanoseconds that COUNT messages took.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

const messageBytes = 1 << 20

func main() {
	elapsed, err := run(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(elapsed.Nanoseconds())
}

func run(args []string) (time.Duration, error) {
	usage := errors.New("usage: link ofi|ucx COUNT LIBRARY-FOLDER, or link fi_pingpong|ucx_perftest COUNT")
	if len(args) < 2 {
		return 0, usage
	}
	count, err := strconv.Atoi(args[1])
	switch {
	case err != nil:
		return 0, err
	case args[0] == "fi_pingpong":
		return fiPingpong(count)
	case args[0] == "ucx_perftest":
		return ucxPerftest(count)
	case len(args) == 3:
		return lead(args[0], args[2], count)
	case len(args) == 4:
		return 0, follow(args[0], args[2], args[3])
	}
	return 0, usage
}
