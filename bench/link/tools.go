package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

func fiPingpong(count int) (time.Duration, error) {
	// Both ends take these, and an iteration is two messages.
	args := []string{"-p", os.Getenv("FI_PROVIDER"), "-d", "lo", "-e", "rdm", "-m", "tagged", "-S", strconv.Itoa(messageBytes), "-I", strconv.Itoa((count + 1) / 2)}
	last, err := converse("fi_pingpong", args, "-B", "-P")
	if err != nil {
		return 0, err
	}
	return total(strings.Fields(last), 6, count) // usec/xfer
}

func ucxPerftest(count int) (time.Duration, error) {
	args := []string{"-t", "tag_bw", "-s", strconv.Itoa(messageBytes), "-n", strconv.Itoa(count), "-w", strconv.Itoa(warmUp), "-f", "-v"}
	last, err := converse("ucx_perftest", args, "-p", "-p")
	if err != nil {
		return 0, err
	}
	return total(strings.Split(last, ","), 3, count) // overall_lat
}

// total takes the field that has the microseconds of one message.
func total(fields []string, index, count int) (time.Duration, error) {
	if index >= len(fields) {
		return 0, fmt.Errorf("no result in %q", fields)
	}
	each, err := time.ParseDuration(strings.TrimSpace(fields[index]) + "us")
	return each * time.Duration(count), err
}

// converse runs a tool's server and its client, and returns the client's last line.
func converse(tool string, args []string, serverFlag, clientFlag string) (string, error) {
	free, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	if err := free.Close(); err != nil {
		return "", err
	}
	server := exec.Command(tool, append(args, serverFlag, port)...)
	if err := server.Start(); err != nil {
		return "", err
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	defer server.Process.Kill() //nolint:errcheck // it has most likely ended
	// The server takes one connection, so only the client can find out that it listens.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		output, err := exec.Command(tool, append(args, clientFlag, port, loopback)...).CombinedOutput()
		text := strings.TrimSpace(string(output))
		if err == nil {
			return text[strings.LastIndex(text, "\n")+1:], nil
		}
		if len(ended) > 0 || time.Now().After(deadline) {
			return "", fmt.Errorf("%s: %w: %s", tool, err, text)
		}
	}
}
