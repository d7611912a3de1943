// Package ctxtime has the wait that package time lacks: one that a context can end.
package ctxtime

import (
	"context"
	"time"
)

// Sleep returns after d, or sooner if ctx ends. It returns ctx's error, if it has one by then.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
