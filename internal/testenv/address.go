package testenv

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// FreeAddress returns one that a program can listen on. A connection that lasts as long
// as the test keeps the kernel from giving its port to any other.
func FreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return listener.Addr().String()
}
