package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// pythonWithMsgpack looks beyond PATH, since a distribution's msgpack is for its own Python only.
func pythonWithMsgpack(ctx context.Context) (string, error) {
	for _, interpreter := range []string{"python3", "/usr/bin/python3"} {
		const check = "import sys, msgpack; sys.exit(sys.version_info < (3, 11))"
		if exec.CommandContext(ctx, interpreter, "-c", check).Run() == nil {
			return interpreter, nil
		}
	}
	return "", fmt.Errorf("a Python 3.11 with msgpack is %w", errNotInstalled)
}

// pythonScript runs one of this folder's scripts as the first process of a job.
func pythonScript(script string, args ...string) measure {
	return func(ctx context.Context, count int) (time.Duration, error) {
		interpreter, err := pythonWithMsgpack(ctx)
		if err != nil {
			return 0, err
		}
		root, err := moduleRoot()
		if err != nil {
			return 0, err
		}
		folder, err := library()
		if err != nil {
			return 0, err
		}
		env := []string{
			"PYTHONPATH=" + filepath.Join(root, "clients", "python"),
			"DRAGONMP_LIBRARY=" + filepath.Join(folder, "libdragonmp.so"),
		}
		argv := append([]string{filepath.Join(folder, "dragonrun"), interpreter, filepath.Join(root, "bench", script)}, args...)
		return reported[time.Duration](ctx, env, append(argv, strconv.Itoa(count))...)
	}
}
