package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

var ranksProgram = sync.OnceValues(func() (string, error) {
	if err := need("mpicc", "mpiexec"); err != nil {
		return "", err
	}
	folder, err := scratch()
	if err != nil {
		return "", err
	}
	code, err := source("testdata/ranks.c")
	if err != nil {
		return "", err
	}
	program := filepath.Join(folder, "ranks")
	return program, build("mpicc", "-O2", "-o", program, code)
})

// mpi runs a pattern of ranks.c between two ranks on this machine.
func mpi(count int, pattern string, size int) side {
	return newSide("MPI", count, func(ctx context.Context, count int) (time.Duration, error) {
		program, err := ranksProgram()
		if err != nil {
			return 0, err
		}
		var env []string
		if os.Geteuid() == 0 { // as in a container, where Open MPI wants to be told twice
			env = []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}
		}
		return reported[time.Duration](ctx, env, "mpiexec", "-n", "2", program, pattern, strconv.Itoa(size), strconv.Itoa(count))
	})
}
