package main

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

var roundTripProgram = sync.OnceValues(func() (string, error) {
	folder, err := library()
	if err != nil {
		return "", err
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	compiler, err := goSays("env", "CC")
	if err != nil {
		return "", err
	}
	program := filepath.Join(folder, "roundtrip")
	argv := append(strings.Fields(compiler), "-O2", "-o", program, filepath.Join(root, "bench", "testdata", "roundtrip.c"),
		"-I"+filepath.Join(root, "clients", "c"), "-L"+folder, "-Wl,-rpath,"+folder, "-ldragonmp")
	return program, build(argv...)
})

// cRoundTrip is queueRoundTrip between two C programs.
func cRoundTrip(ctx context.Context, count int) (time.Duration, error) {
	program, err := roundTripProgram()
	if err != nil {
		return 0, err
	}
	return reported[time.Duration](ctx, nil, filepath.Join(filepath.Dir(program), "dragonrun"), program, strconv.Itoa(count))
}
