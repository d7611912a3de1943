package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// needFootprints returns an error where processes' memory cannot be read.
func needFootprints() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("/proc is %w", errNotInstalled)
	}
	return nil
}

// footprint adds up fields of the kernel's account of a process's memory, in bytes.
func footprint(pid int, fields ...string) (total int64, err error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	for line := range strings.Lines(string(data)) {
		var field string
		var kib int64
		if _, err := fmt.Sscan(line, &field, &kib); err == nil && slices.Contains(fields, field) {
			total += kib << 10
		}
	}
	return total, err
}

// treeFootprint is the memory of a process and its descendants, with what they share counted once.
func treeFootprint(pid int) (int64, error) {
	total, err := footprint(pid, "Pss:")
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread that has ended has none
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			theirs, _ := treeFootprint(pid) // nor has a process that has ended any memory
			total += theirs
		}
	}
	return total, err
}
