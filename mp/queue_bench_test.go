package mp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/testenv"
	"dragonmp.example/mp"
)

// BenchmarkPutAndGet is the cost of the code alone, with no other process.
func BenchmarkPutAndGet(b *testing.B) {
	ctx := testenv.Context(b)
	q, err := mp.NewQueue[[]byte](ctx)
	require.NoError(b, err)
	message := make([]byte, 64)
	b.ReportAllocs()
	for b.Loop() {
		if err = q.Put(ctx, message); err == nil {
			message, err = q.Get(ctx)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, q.Free())
}
