package testenv

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// WriteScript makes a shell script. A child that a parallel test forked meanwhile would
// have the file open for writing until its exec, and so make it too busy to run.
func WriteScript(t testing.TB, path, commands string) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+commands+"\n"), 0o755))
}
