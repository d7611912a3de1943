//go:build dragonmp_static || !linux

package dl

import "errors"

// Unavailable says why this build can load nothing, and is nil if it can.
var Unavailable = errors.New("this dragonrun loads no libraries; that takes one for Linux, built without the tag dragonmp_static")

// Open fails.
func Open(string) (*Library, error) { return nil, Unavailable }

// Func fails.
func (*Library) Func(string) (Func, error) { return 0, Unavailable }

// Call cannot be reached, since there is no Func.
func (Func) Call(...uintptr) uintptr { panic(Unavailable) }

// KeepSignals runs f.
func KeepSignals(f func()) { f() }
