package lines

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// copied returns what Copy writes, and checks that every write ends a line.
func copied(t require.TestingT, r io.Reader) string {
	var out strings.Builder
	require.NoError(t, Copy(writerFunc(func(p []byte) (int, error) {
		require.Equal(t, byte('\n'), p[len(p)-1])
		return out.Write(p)
	}), r))
	return out.String()
}

func TestCopyWritesWholeLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want string
		var reads []io.Reader
		pieces := rapid.SampledFrom([]string{"a", "\n", "b\nc", "\r\n\n", strings.Repeat("d", firstBufferBytes-1)})
		for _, piece := range rapid.SliceOfN(pieces, 0, 30).Draw(t, "pieces") {
			want += piece
			reads = append(reads, strings.NewReader(piece))
		}
		if want != "" && !strings.HasSuffix(want, "\n") {
			want += "\n"
		}
		require.Equal(t, want, copied(t, io.MultiReader(reads...)))
	})
}

func TestCopySplitsOnlyLongerLines(t *testing.T) {
	full := strings.Repeat("x", maxLineBytes)
	for name, c := range map[string]struct{ in, want string }{
		"at the limit":  {"a\n" + full + "\nb\n", "a\n" + full + "\nb\n"},
		"unfinished":    {full, full + "\n"},
		"one byte over": {full + "y", full + "\ny\n"},
		"twice":         {full + full + "\n", full + "\n" + full + "\n"},
	} {
		assert.True(t, c.want == copied(t, strings.NewReader(c.in)), name)
		assert.True(t, c.want == copied(t, iotest.DataErrReader(strings.NewReader(c.in))), name)
	}
}

func TestCopyDoesNotHoldBackALine(t *testing.T) {
	r, child := io.Pipe()
	var got string
	go fmt.Fprint(child, "ready\nunfin")
	require.NoError(t, Copy(writerFunc(func(p []byte) (int, error) {
		got += string(p) + "|"
		return len(p), child.Close() // the input ends only once a line is out
	}), r))
	assert.Equal(t, "ready\n|unfin\n|", got)
}

func TestCopyDrainsAfterAWriteError(t *testing.T) {
	full := errors.New("disk full")
	for returned, want := range map[error]error{full: full, nil: io.ErrShortWrite} {
		r := strings.NewReader(strings.Repeat("line\n", 10000))
		writes := 0
		err := Copy(writerFunc(func([]byte) (int, error) { writes++; return 0, returned }), r)
		assert.Equal(t, want, err)
		assert.Equal(t, 1, writes)
		assert.Zero(t, r.Len())
	}
}

func TestCopyFlushesBeforeAReadError(t *testing.T) {
	broken := errors.New("broken")
	var out strings.Builder
	err := Copy(&out, io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(broken)))
	assert.ErrorIs(t, err, broken)
	assert.Equal(t, "a\nb\n", out.String())
}
