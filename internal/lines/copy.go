// Package lines handles the output of a child process: it forwards whole lines,
// and remembers those that explain a death.
package lines

import (
	"bytes"
	"errors"
	"io"
)

const (
	firstBufferBytes = 4 << 10
	maxLineBytes     = 1 << 20 // not counting the newline
)

// Copy reads r to its end and writes it to w in whole lines, one or more a
// Write, so that the lines of processes that share w do not mix. It ends an
// unfinished last line, and breaks a longer line after every 1 MiB.
//
// Once a write fails, Copy discards the rest of r, so that the child does not
// block on a full pipe. It returns that error, any read error, or both joined.
func Copy(w io.Writer, r io.Reader) error {
	var writeErr error
	write := func(p []byte) {
		if writeErr != nil {
			return
		}
		var n int
		if n, writeErr = w.Write(p); writeErr == nil && n < len(p) {
			writeErr = io.ErrShortWrite
		}
	}

	// Between reads, buf holds the start of one line and has room to spare.
	buf := make([]byte, 0, firstBufferBytes)
	for {
		held := len(buf)
		n, readErr := r.Read(buf[held:cap(buf)])
		buf = buf[:held+n]

		if i := bytes.LastIndexByte(buf[held:], '\n'); i >= 0 {
			end := held + i + 1
			write(buf[:end])
			buf = buf[:copy(buf, buf[end:])]
		} else if len(buf) > maxLineBytes {
			next := buf[maxLineBytes]
			buf[maxLineBytes] = '\n'
			write(buf)
			buf = append(buf[:0], next)
		} else if len(buf) == cap(buf) {
			buf = append(make([]byte, 0, min(4*cap(buf), maxLineBytes+1)), buf...)
		}

		if readErr == nil {
			continue
		}
		if len(buf) > 0 {
			write(append(buf, '\n'))
		}
		if readErr == io.EOF {
			return writeErr
		}
		return errors.Join(writeErr, readErr)
	}
}
