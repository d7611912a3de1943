package main

import (
	"path/filepath"
	"strings"
	"sync"
)

// library adds libdragonmp.so and dragonmp.pc to the folder of tools, and returns that.
var library = sync.OnceValues(func() (string, error) {
	compiler, err := goSays("env", "CC")
	if err != nil {
		return "", err
	}
	compiler, _, _ = strings.Cut(compiler, " ")
	if err := need(compiler, "make"); err != nil {
		return "", err
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	folder, err := tools()
	if err != nil {
		return "", err
	}
	return folder, build("make", "-C", filepath.Join(root, "clients"), "BUILD="+folder)
})
