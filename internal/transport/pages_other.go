//go:build !linux

package transport

func (w *wire) writePages() {}
