package main

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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
		folder, err := scratch()
		if err != nil {
			return 0, err
		}
		script := filepath.Join(folder, "peer.py")
		if err := os.WriteFile(script, peerScript, 0o600); err != nil {
			return 0, err
		}
		return reported(ctx, nil, interpreter, script, name, strconv.Itoa(count))
	}}
}
