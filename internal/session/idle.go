package session

import (
	"context"

	"dragonmp.example/internal/config"
)

// DoIdly is Do for one of many goroutines that wait for other nodes. It sleeps until the
// reply comes, where Do might spin. The Op must not have been in a [Select].
func (o *Op) DoIdly(ctx context.Context) error {
	if o.err != nil || len(o.carried) != 0 || o.session.IsLocal(o.handle) || ctx.Err() != nil {
		return o.Do(ctx)
	}
	return o.session.remote.Do(ctx, &o.exchange, o.handle.Node, &o.Call, config.IdleWait)
}
