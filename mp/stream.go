package mp

import (
	"context"
	"io"
	"sync"
)

const (
	streamPiece   = 256 << 10
	streamBacklog = 64 // pieces, unless the pipe has a Capacity
)

// Stream returns an end of a pipe of bytes as a byte stream, for use with io.Copy,
// encoders and the like. Its calls wait no longer than ctx lasts. Write waits when
// the reader is far behind, and Close closes the end.
//
// Read keeps what does not fit in its argument for the next Read, so use one
// Stream for an end, and do not mix it with Recv.
func Stream(ctx context.Context, end *Conn[[]byte]) io.ReadWriteCloser {
	return &stream{ctx: ctx, end: end}
}

type stream struct {
	ctx context.Context
	end *Conn[[]byte]

	writing sync.Mutex
	reading sync.Mutex
	unread  []byte
}

func (s *stream) Read(p []byte) (n int, err error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	for len(s.unread) == 0 && len(p) > 0 {
		if s.unread, err = s.end.Recv(s.ctx); err != nil {
			return 0, err
		}
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *stream) Write(p []byte) (n int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for n < len(p) {
		piece := p[n:min(n+streamPiece, len(p))]
		if err := s.end.send(s.ctx, piece, streamBacklog); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

func (s *stream) Close() error { return s.end.Close() }
