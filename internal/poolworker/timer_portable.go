//go:build !linux || dragonmp_portable

package poolworker

type killTimer = goTimer
