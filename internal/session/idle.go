package session

import (
	"context"

	"dragonmp.example/internal/config"
	"dragonmp.example/internal/remote"
	"dragonmp.example/internal/shm"
)

// DoIdly is Do for one of many goroutines that wait for other nodes. It sleeps until the
// reply comes, where Do might spin. The Op must not have been in a [Select].
func (o *Op) DoIdly(ctx context.Context) error {
	if o.err != nil || len(o.carried) != 0 || o.session.IsLocal(o.handle) || ctx.Err() != nil {
		return o.Do(ctx)
	}
	return o.session.remote.Do(ctx, &o.exchange, o.handle.Node, &o.Call, config.IdleWait)
}

// PutSoon sends a small message to a channel on another node, and asks for no reply. If
// that node cannot take it, it is dropped without a word.
func (s *Session) PutSoon(ctx context.Context, channel Handle, message []byte) error {
	h := remote.Header{Kind: remote.Operation, Node: channel.Node, Owner: s.Self}
	return s.remote.Tell(ctx, h, &shm.Call{Op: shm.OpPut, Object: idOf(channel), Data: [][]byte{message}})
}
