package task

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"strconv"
	"sync"
	"syscall"

	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/shm"
)

// wireError is an error on its way to another process: its message, and which
// of the known sentinels and types are in its chain.
type wireError struct {
	Message   string
	Sentinels []string          `msgpack:",omitempty"`
	Types     map[string][]byte `msgpack:",omitempty"`
	Errno     int               `msgpack:",omitempty"`
}

type errorType struct {
	encode func(err error, outer *codec.Buffer) ([]byte, bool)
	decode func(data []byte) (error, bool)
}

var known = struct {
	sync.RWMutex
	sentinels map[string]error
	types     map[string]errorType
}{
	types: map[string]errorType{},
	sentinels: map[string]error{
		"context.Canceled":         context.Canceled,
		"context.DeadlineExceeded": context.DeadlineExceeded,
		"errors.ErrUnsupported":    errors.ErrUnsupported,
		"exec.ErrNotFound":         exec.ErrNotFound,
		"fs.ErrClosed":             fs.ErrClosed,
		"fs.ErrExist":              fs.ErrExist,
		"fs.ErrInvalid":            fs.ErrInvalid,
		"fs.ErrNotExist":           fs.ErrNotExist,
		"fs.ErrPermission":         fs.ErrPermission,
		"io.EOF":                   io.EOF,
		"io.ErrClosedPipe":         io.ErrClosedPipe,
		"io.ErrNoProgress":         io.ErrNoProgress,
		"io.ErrShortBuffer":        io.ErrShortBuffer,
		"io.ErrShortWrite":         io.ErrShortWrite,
		"io.ErrUnexpectedEOF":      io.ErrUnexpectedEOF,
		"os.ErrDeadlineExceeded":   os.ErrDeadlineExceeded,
		"os.ErrProcessDone":        os.ErrProcessDone,
		"strconv.ErrRange":         strconv.ErrRange,
		"strconv.ErrSyntax":        strconv.ErrSyntax,

		"mp.ErrClosed":      shm.ErrClosed,
		"mp.ErrNodeLost":    shm.ErrNodeLost,
		"mp.ErrOutOfMemory": shm.ErrOutOfMemory,
		"mp.ErrOwnerDied":   shm.ErrOwnerDied,
	},
}

// RegisterSentinel makes errors.Is find err across processes.
func RegisterSentinel(name string, err error) error {
	known.Lock()
	defer known.Unlock()
	if name == "" || err == nil {
		return errors.New("it needs a name and an error")
	}
	if _, taken := known.sentinels[name]; taken {
		return errors.New("another error has that name")
	}
	known.sentinels[name] = err
	return nil
}

// RegisterErrorType makes errors.As find an E across processes.
func RegisterErrorType[E error](name string) error {
	c, err := codec.For[E]()
	if err != nil {
		return err
	}
	known.Lock()
	defer known.Unlock()
	if _, taken := known.types[name]; taken || name == "" {
		return errors.New("the name is empty, or another error type has it")
	}
	known.types[name] = errorType{
		encode: func(err error, outer *codec.Buffer) ([]byte, bool) {
			var b codec.Buffer
			e, found := errors.AsType[E](err)
			if !found || isNilPointer(e) || c.Encode(&b, e) != nil {
				return nil, false
			}
			outer.Include(b.Handles())
			return b.AppendTo(nil), true
		},
		decode: func(data []byte) (error, bool) {
			e, err := c.Decode(data)
			return e, err == nil
		},
	}
	return nil
}

// isNilPointer finds an error whose methods would panic in the receiver.
func isNilPointer(err error) bool {
	v := reflect.ValueOf(err)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

// messageOf survives an Error method that panics, as a nil pointer's does.
func messageOf(err error) string { return fmt.Sprintf("%v", onlyError{err}) }

// onlyError hides a Format method, which may print something else.
type onlyError struct{ error }

// EncodeError appends err to b.
func EncodeError(b *codec.Buffer, err error) {
	w := wireError{Message: messageOf(err)}
	w.findKnown(err, b)
	// Strings and bytes always encode.
	c, _ := codec.For[wireError]()
	_ = c.Encode(b, w)
}

func (w *wireError) findKnown(err error, b *codec.Buffer) {
	defer func() { _ = recover() }() // from err's own methods; the message still goes
	known.RLock()
	defer known.RUnlock()
	for name, sentinel := range known.sentinels {
		if errors.Is(err, sentinel) {
			w.Sentinels = append(w.Sentinels, name)
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		w.Errno = int(errno)
	}
	w.Types = map[string][]byte{}
	for name, t := range known.types {
		if data, ok := t.encode(err, b); ok {
			w.Types[name] = data
		}
	}
}

// DecodeError rebuilds an error. One that was a known sentinel or type itself,
// and not wrapped, comes back as itself.
func DecodeError(data []byte) error {
	w, err := codec.Unmarshal[wireError](data)
	if err != nil {
		return fmt.Errorf("a worker's error cannot be read: %w", err)
	}
	e := &remoteError{message: w.Message}
	known.RLock()
	defer known.RUnlock()
	for _, name := range w.Sentinels {
		if sentinel := known.sentinels[name]; sentinel != nil {
			e.chain = append(e.chain, sentinel)
		}
	}
	for name, data := range w.Types {
		if t, found := known.types[name]; found {
			if typed, ok := t.decode(data); ok {
				e.chain = append(e.chain, typed)
			}
		}
	}
	if w.Errno != 0 {
		e.chain = append(e.chain, syscall.Errno(w.Errno))
	}
	if len(e.chain) == 1 && messageOf(e.chain[0]) == e.message {
		return e.chain[0]
	}
	return e
}

type remoteError struct {
	message string
	chain   []error
}

func (e *remoteError) Error() string   { return e.message }
func (e *remoteError) Unwrap() []error { return e.chain }
