// Package task holds the functions that a program registers, and what a child
// process needs in order to run them.
package task

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"dragonmp.example/internal/codec"
)

// Func is the underlying type of worker.Func, which has none of these methods.
type Func[A, R any] struct {
	def    Def
	arg    *codec.Codec[A]
	result *codec.Codec[R]
}

// Def is what identifies a function to the process that runs it.
type Def struct {
	Name       string
	Executable string // empty for this program
	Signature  uint64 // a hash of its types
}

// Def identifies f.
func (f *Func[A, R]) Def() Def { return f.def }

// Arg is the codec of f's argument.
func (f *Func[A, R]) Arg() *codec.Codec[A] { return f.arg }

// Result is the codec of f's result.
func (f *Func[A, R]) Result() *codec.Codec[R] { return f.result }

// Check returns an error for a Func that did not come from [Declare].
func (f *Func[A, R]) Check() error {
	if f == nil || f.arg == nil {
		return errNoFunc
	}
	return nil
}

var (
	errNoFunc = errors.New("the function is nil or zero; get it from worker.Register or worker.External")
	errNoName = errors.New("the name is empty")
)

func (f *Func[A, R]) signature() string {
	return "func(" + f.arg.Signature() + ") " + f.result.Signature()
}

// Declare checks a function's name and types.
func Declare[A, R any](executable, name string) (*Func[A, R], error) {
	if name == "" {
		return nil, errNoName
	}
	arg, err := codec.For[A]()
	if err != nil {
		return nil, fmt.Errorf("argument: %w", err)
	}
	result, err := codec.For[R]()
	if err != nil {
		return nil, fmt.Errorf("result: %w", err)
	}
	f := &Func[A, R]{def: Def{Name: name, Executable: executable}, arg: arg, result: result}
	hash := fnv.New64a()
	hash.Write([]byte(f.signature()))
	f.def.Signature = hash.Sum64()
	return f, nil
}

// A Runner runs a registered function on bytes. It decodes arg, calls decoded,
// and if that returns nil calls the function and appends its result to out. So
// arg may be memory that is good only until decoded has returned nil.
type Runner func(ctx context.Context, arg []byte, decoded func() error, out *codec.Buffer) error

type registered struct {
	run       Runner
	hash      uint64
	signature string // empty for a function with no Go types
}

var registry = struct {
	sync.RWMutex
	funcs  map[string]registered
	advice string // for a name that is not there
}{funcs: map[string]registered{}, advice: "call worker.Register for it before worker.Init, in a package-level variable"}

// Register makes fn available to this program's children.
func Register[A, R any](name string, fn func(context.Context, A) (R, error)) (*Func[A, R], error) {
	f, err := Declare[A, R]("", name)
	if err != nil {
		return nil, err
	}
	if fn == nil {
		return nil, errors.New("the function is nil")
	}
	if err := add(name, registered{f.runner(fn), f.def.Signature, f.signature()}); err != nil {
		return nil, err
	}
	return f, nil
}

func add(name string, r registered) error {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.funcs[name]; taken {
		return errors.New("another function has that name")
	}
	registry.funcs[name] = r
	return nil
}

func (f *Func[A, R]) runner(fn func(context.Context, A) (R, error)) Runner {
	return func(ctx context.Context, data []byte, decoded func() error, out *codec.Buffer) (err error) {
		returned := false // recover is a call, which a trivial item would feel
		defer func() {
			if returned {
				return
			}
			if thrown := recover(); thrown != nil {
				err = NewPanic(thrown, string(debug.Stack()))
			}
		}()
		arg, decodeErr := f.arg.Decode(data)
		if err := decoded(); err != nil {
			return err
		}
		if decodeErr != nil {
			return fmt.Errorf("argument of %s: %w", f.def.Name, decodeErr)
		}
		result, err := fn(ctx, arg)
		if err != nil {
			return err
		}
		if err := f.result.Encode(out, result); err != nil {
			return fmt.Errorf("result of %s: %w", f.def.Name, err)
		}
		returned = true
		return nil
	}
}

// NewPanic makes the error for a panic. Package worker, which defines that
// error's type, sets it.
var NewPanic func(thrown any, stack string) error

// Lookup returns the Runner of a function, which must have the caller's types if it
// has any.
func Lookup(name string, signature uint64) (Runner, error) {
	registry.RLock()
	defer registry.RUnlock()
	r, found := registry.funcs[name]
	if !found {
		return nil, fmt.Errorf("%s has no function %q; %s", programName(), name, registry.advice)
	}
	if r.signature != "" && r.hash != signature {
		return nil, fmt.Errorf("%s registers %q as %s, but the caller has other types; make the two agree", programName(), name, r.signature)
	}
	return profile.label(name, r.run), nil
}

func programName() string { return filepath.Base(os.Args[0]) }
