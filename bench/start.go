package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// runFirst runs the program in folder first, and calls use with its result's worker.
func runFirst(ctx context.Context, use func(sinceStart time.Duration, workerPID int) error) error {
	folder, err := tools()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(folder, "first"))
	cmd.Stderr = os.Stderr
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	began := time.Now()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		return err
	}
	var square, pid int
	_, err = fmt.Fscan(bufio.NewReader(out), &square, &pid)
	if err = expect(square, 49, err); err == nil {
		err = use(time.Since(began), pid)
	}
	return errors.Join(err, in.Close(), cmd.Wait())
}

func untilFirstResult(ctx context.Context, count int) (total time.Duration, err error) {
	for ; count > 0 && err == nil; count-- {
		err = runFirst(ctx, func(sinceStart time.Duration, _ int) error {
			total += sinceStart
			return nil
		})
	}
	return total, err
}

func workerMemory(ctx context.Context, count int) (total int64, err error) {
	for err = needFootprints(); count > 0 && err == nil; count-- {
		err = runFirst(ctx, func(_ time.Duration, pid int) error {
			private, err := footprint(pid, "Private_Clean:", "Private_Dirty:")
			total += private
			return err
		})
	}
	return total, err
}
