package transport

import (
	"errors"

	"golang.org/x/sys/unix"
)

// writePages writes what it can of the ready frames and body, the body with no copy. It
// leaves the rest, and so any error, for an ordinary write.
func (w *wire) writePages() {
	offset := w.pages.offsetOf(w.ready[1])
	if offset < 0 {
		return
	}
	w.lentPages = true
	_ = w.raw.Write(func(fd uintptr) bool {
		for i := range w.ready {
			for len(w.ready[i]) > 0 {
				var n int
				var err error
				if i == 0 {
					n, err = unix.SendmsgN(int(fd), w.ready[0], nil, nil, unix.MSG_MORE)
				} else {
					n, err = unix.Sendfile(int(fd), int(w.pages.file.Fd()), &offset, len(w.ready[1]))
				}
				if n <= 0 {
					return !errors.Is(err, unix.EAGAIN)
				}
				w.ready[i] = w.ready[i][n:]
			}
		}
		return true
	})
}
