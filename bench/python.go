package main

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed peer.py
var peerScript []byte

// python runs one of peer.py's cases.
func python(count int, name string) side {
	return side{"Python", count, func(ctx context.Context, count int) (time.Duration, error) {
		interpreter, err := exec.LookPath("python3")
		if err != nil {
			return 0, errNotInstalled
		}
		// The spawn method needs the script to be a file.
		folder, err := os.MkdirTemp("", "bench")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(folder)
		script := filepath.Join(folder, "peer.py")
		if err := os.WriteFile(script, peerScript, 0o600); err != nil {
			return 0, err
		}
		cmd := exec.CommandContext(ctx, interpreter, script, name, strconv.Itoa(count))
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(strings.TrimSpace(string(out)) + "ns")
	}}
}
