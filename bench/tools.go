package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

var (
	// scratch is the folder for what the benchmark builds and writes.
	scratch = sync.OnceValues(func() (string, error) { return os.MkdirTemp("", "dragonmp-bench") })

	// tools builds the benchmark's other Go programs, and returns their folder.
	tools = sync.OnceValues(func() (string, error) {
		folder, err := scratch()
		if err != nil {
			return "", err
		}
		return folder, build("go", "build", "-o", folder, "dragonmp.example/cmd/dragonrun",
			"dragonmp.example/bench/first", "dragonmp.example/bench/tcp", "dragonmp.example/bench/link")
	})

	moduleRoot = sync.OnceValues(func() (string, error) {
		return goSays("list", "-m", "-f", "{{.Dir}}", "dragonmp.example")
	})
)

func build(argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

func goSays(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

// source returns the path of a file in the benchmark's own folder.
func source(name string) (string, error) {
	root, err := moduleRoot()
	return filepath.Join(root, "bench", name), err
}

// need returns an error that names the first of programs that is missing.
func need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is %w", program, errNotInstalled)
		}
	}
	return nil
}

// reported runs a program that prints a cost: a number of nanoseconds, or of bytes.
func reported[Q ~int64](ctx context.Context, env []string, argv ...string) (Q, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	cost, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	return Q(cost), err
}
