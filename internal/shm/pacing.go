package shm

import (
	"context"
	"time"
)

const (
	pacedMessage = 64 << 10
	pacedBacklog = 4 << 20
	pacingLimit  = 5 * time.Millisecond
)

// letReceiverCatchUp holds back the sender of a large message, briefly, while a
// receiver is working through a backlog. Otherwise a quick sender would run on
// into memory that has never been touched, which is ten times slower for both.
//
// A receiver that lets the limit pass is not waited for until it moves again, so
// a channel that no one is reading grows at full speed.
func (n *Node) letReceiverCatchUp(ctx context.Context, c *Call) {
	size := sizeOf(c.Data)
	if size < pacedMessage || c.NoWait || !n.Exists(c.Object) {
		return
	}
	o := objectAt(uint64(c.Object.Index))
	gone, sent, allowed := n.load(o.at(channelGone)), n.load(o.at(channelSent)), max(pacedBacklog/size, 2)
	if gone == 0 || sent < gone+allowed || gone == n.load(o.at(objectStalled)) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pacingLimit)
	defer cancel()
	if n.Do(ctx, &Call{Op: OpAwaitTaken, Object: c.Object, A: sent - allowed/2}) != nil {
		n.store(o.at(objectStalled), n.load(o.at(channelGone)))
	}
}
