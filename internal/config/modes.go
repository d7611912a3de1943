package config

import "strconv"

// A Strategy is an implementation of the worker pool.
type Strategy uint8

const (
	Native  Strategy = iota // work is kept in each node's shared memory
	Patched                 // one task queue and one result queue, as in Python
	strategyCount
)

func (s Strategy) String() string {
	return modeName("Strategy", uint8(s), "NATIVE", "PATCHED")
}

// A WaitMode says how a blocked call waits.
type WaitMode uint8

const (
	AdaptiveWait WaitMode = iota // poll for a moment, then sleep
	IdleWait                     // sleep at once
	SpinWait                     // keep polling
	waitModeCount
)

func (m WaitMode) String() string {
	return modeName("WaitMode", uint8(m), "ADAPTIVE_WAIT", "IDLE_WAIT", "SPIN_WAIT")
}

// A ReturnMode says how far a message gets before its send returns.
type ReturnMode uint8

const (
	WhenDeposited ReturnMode = iota // it is in the queue
	WhenImmediate                   // the send has started
	WhenBuffered                    // the sender's copy is no longer needed
	WhenReceived                    // a receiver has it
	returnModeCount
)

func (m ReturnMode) String() string {
	return modeName("ReturnMode", uint8(m), "WHEN_DEPOSITED", "WHEN_IMMEDIATE", "WHEN_BUFFERED", "WHEN_RECEIVED")
}

func modeName(kind string, n uint8, names ...string) string {
	if int(n) < len(names) {
		return names[n]
	}
	return kind + "(" + strconv.Itoa(int(n)) + ")"
}
