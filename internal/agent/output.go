package agent

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"dragonmp.example/internal/lines"
	"dragonmp.example/internal/shm"
)

// A sharedWriter is one of the job's two output streams. They share a mutex, as
// they are often one terminal or one pipe.
type sharedWriter struct {
	mu *sync.Mutex
	w  io.Writer
}

func newSharedWriters(stdout, stderr io.Writer) (_, _ *sharedWriter) {
	mu := new(sync.Mutex)
	return &sharedWriter{mu, stdout}, &sharedWriter{mu, stderr}
}

func (w *sharedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.w.Write(p)
}

// output is a child's standard descriptors.
type output struct {
	theirs  []*os.File // the child's stdin, stdout and stderr
	pipes   []*lines.Pipe
	tail    lines.Tail
	copying sync.WaitGroup
}

func newOutput() (*output, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	o := &output{theirs: []*os.File{null}}
	for range 2 {
		r, w, err := os.Pipe()
		if err != nil {
			o.closeChildEnds()
			o.abandon()
			return nil, err
		}
		o.pipes, o.theirs = append(o.pipes, lines.NewPipe(r)), append(o.theirs, w)
	}
	return o, nil
}

func (o *output) childEnds() (fds []uintptr) {
	for _, f := range o.theirs {
		fds = append(fds, f.Fd())
	}
	return fds
}

func (o *output) closeChildEnds() {
	for _, f := range o.theirs {
		_ = f.Close()
	}
}

func (o *output) abandon() {
	for _, p := range o.pipes {
		_ = p.Close()
	}
}

// drain returns when all that a dead child wrote has been forwarded.
func (o *output) drain() {
	for _, p := range o.pipes {
		p.Drain()
	}
	o.copying.Wait()
	o.abandon()
}

// forwardOutput copies a child's streams to the parent if it asked for them, and
// otherwise to the job's. If the parent goes away, the job's take over.
func (a *Agent) forwardOutput(c *child) {
	o := c.output
	forward := func(stream byte, r io.Reader, toParent bool, job io.Writer) {
		if toParent {
			r = a.copyToParent(c.request.Output, stream, r)
		}
		if err := lines.Copy(job, r); err != nil && stream == 1 && !errors.Is(err, syscall.EPIPE) {
			a.Warn("output of process %d was lost: %v", c.pid, err)
		}
	}
	o.copying.Go(func() { forward(1, o.pipes[0], c.request.Stdout, a.stdout) })
	o.copying.Go(func() { forward(2, io.TeeReader(o.pipes[1], &o.tail), c.request.Stderr, a.stderr) })
}

// copyToParent returns whatever it could not send.
func (a *Agent) copyToParent(channel shm.ID, stream byte, r io.Reader) io.Reader {
	// Small enough to need only the runtime's memory pool.
	buffer := make([]byte, 4<<10)
	buffer[0] = stream
	for {
		n, err := r.Read(buffer[1:])
		if n > 0 && a.do(shm.Call{Op: shm.OpPut, Object: channel, Data: [][]byte{buffer[:1+n]}}) != nil {
			return io.MultiReader(bytes.NewReader(buffer[1:1+n]), r)
		}
		if err != nil {
			return r
		}
	}
}
