package agent

import (
	"context"

	"golang.org/x/sys/unix"

	"dragonmp.example/internal/control"
	"dragonmp.example/internal/lease"
)

// answering takes over the socket that came with a request. If there was no room for
// it, the asker sees it closed.
func answering(fds []int) *control.Conn {
	if len(fds) != 1 || unix.SetNonblock(fds[0], true) != nil {
		control.CloseAll(fds)
		return nil
	}
	conn, _ := control.NewConn(fds[0])
	return conn
}

// leaseFor holds a lease for a member whose program lacks the job's back end, until it
// is released or the member dies. It takes over fds, and returns at once.
func (a *Agent) leaseFor(m *member, request lease.Request, fds []int) {
	conn := answering(fds)
	if conn == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() != nil {
		_ = conn.Close()
		return
	}
	// Not the job's context: the lease must outlast a member that is being killed.
	wanted, drop := context.WithCancel(context.Background())
	go func() {
		defer drop()
		_, _, _ = control.Receive[struct{}](conn)
	}()
	go func() {
		defer drop()
		select {
		case <-m.dead:
		case <-wanted.Done():
		}
	}()
	a.watching.Add(1)
	m.leases.Go(func() {
		defer a.watching.Done()
		defer conn.Close()
		hold, err := a.leases.Acquire(wanted, request)
		if err != nil {
			_ = control.Send(conn, control.Grant{Refusal: control.Refuse(err)})
			return
		}
		_ = control.Send(conn, control.Grant{Names: hold.Names})
		go hold.Guard(func(cause error) { _ = control.Send(conn, control.Grant{Refusal: control.Refuse(cause)}) })
		<-wanted.Done()
		a.release(hold)
	})
}
