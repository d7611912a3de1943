package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var (
	moduleRoot = sync.OnceValues(func() (string, error) {
		return goSays("list", "-m", "-f", "{{.Dir}}", "dragonmp.example")
	})

	// library adds libdragonmp.so and dragonmp.pc to the folder of tools, and returns that.
	library = sync.OnceValues(func() (string, error) {
		compiler, err := goSays("env", "CC")
		if err != nil {
			return "", err
		}
		compiler, _, _ = strings.Cut(compiler, " ")
		for _, program := range []string{compiler, "make"} {
			if _, err := exec.LookPath(program); err != nil {
				return "", fmt.Errorf("%s is %w", program, errNotInstalled)
			}
		}
		root, err := moduleRoot()
		if err != nil {
			return "", err
		}
		folder, err := tools()
		if err != nil {
			return "", err
		}
		build := exec.Command("make", "-C", filepath.Join(root, "clients"), "BUILD="+folder)
		build.Stderr = os.Stderr
		return folder, build.Run()
	})
)

func goSays(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}
