package zookeeper

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"
)

// A link makes a session's connections. The client's own way would refuse a whole
// ensemble for one name that does not resolve, and keeps the negotiated timeout to itself.
type link struct {
	ctx   context.Context
	close context.CancelFunc

	// These belong to the client's goroutine.
	servers     []string
	next, tries int

	mu      sync.Mutex
	timeout time.Duration // the shortest that was asked for or granted
	err     error
}

func newLink(timeout time.Duration) *link {
	l := &link{timeout: timeout}
	l.ctx, l.close = context.WithCancel(context.Background())
	return l
}

// Init, Len, Next and Connected implement zk.HostProvider.

func (l *link) Init(servers []string) error {
	l.servers = servers
	return nil
}

func (l *link) Len() int { return len(l.servers) }

func (l *link) Next() (server string, allFailed bool) {
	allFailed = l.tries > 0 && l.tries%len(l.servers) == 0
	l.next, l.tries = (l.next+1)%len(l.servers), l.tries+1
	return l.servers[l.next], allFailed
}

func (l *link) Connected() { l.tries = 0 }

func (l *link) dial(network, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(l.ctx, network, address)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.err = err
		return nil, err
	}
	// The client would wait several timeouts for a silent server, and try no other.
	silence := time.AfterFunc(max(l.negotiated()/4, timeout), func() { _ = conn.Close() })
	return &tap{Conn: conn, link: l, silence: silence, forget: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, nil
}

func (l *link) negotiated() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.timeout
}

// failure is why the last dial that failed did so.
func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// A tap reads the timeout as it goes by in the server's first answer, which begins with
// three 32-bit numbers: its length, the protocol's version, and the timeout in milliseconds.
type tap struct {
	net.Conn
	link    *link
	silence *time.Timer
	forget  func() bool
	head    [12]byte
	seen    int
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if t.seen == len(t.head) {
		return n, err
	}
	if t.seen += copy(t.head[t.seen:], p[:n]); t.seen == len(t.head) {
		t.silence.Stop()
		// It is 0 for a session that has expired.
		if granted := int32(binary.BigEndian.Uint32(t.head[8:])); granted > 0 {
			t.link.mu.Lock()
			defer t.link.mu.Unlock()
			t.link.timeout = min(t.link.timeout, time.Duration(granted)*time.Millisecond)
		}
	}
	return n, err
}

func (t *tap) Close() error {
	t.silence.Stop()
	t.forget()
	return t.Conn.Close()
}
