package codec

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSignature(t *testing.T) {
	type job struct {
		Weights []celsius `msgpack:"w"`
		Skipped int       `msgpack:"-"`
		base
		Out  *queue[map[string]any]
		When [2]time.Time
		Big  big.Int
		Raw  []byte
	}
	assert.Equal(t, "struct{w []float32; ID int; Out *queue[map[string]any]; When [2]time; Big marshaler(text); Raw []byte}",
		mustFor[job](t).Signature())
	assert.Equal(t, "struct{}", mustFor[struct{}](t).Signature())
	assert.Equal(t, "#1=struct{Name string; Next *#1}", mustFor[node](t).Signature())
	assert.Equal(t, "#1=[]#1", mustFor[nest](t).Signature())
}

func TestSignatureIgnoresNames(t *testing.T) {
	type other struct{ ID int }
	const want = "struct{A #1=struct{ID int}; B #1}"
	assert.Equal(t, want, mustFor[struct{ A, B base }](t).Signature())
	assert.Equal(t, want, mustFor[struct {
		A base
		B other
	}](t).Signature())

	type unrolled struct {
		Name string
		Next *node
	}
	assert.Equal(t, mustFor[node](t).Signature(), mustFor[unrolled](t).Signature())
	assert.Equal(t, "struct{A [][]int; B [][]uint}", mustFor[struct {
		A [][]int
		B [][]uint
	}](t).Signature())
}

func TestCanonical(t *testing.T) {
	assert.NoError(t, mustFor[struct {
		base
		S [2]string
		H [16]byte
		B bool `msgpack:",omitempty"`
		_ float64
	}](t).Canonical())

	assert.ErrorContains(t, mustFor[[1]point](t).Canonical(), "at [].X: float64 cannot be a key: 0 and -0")
	for _, err := range []error{
		mustFor[*int](t).Canonical(),
		mustFor[any](t).Canonical(),
		mustFor[[]byte](t).Canonical(),
		mustFor[map[int]int](t).Canonical(),
		mustFor[time.Time](t).Canonical(),
		mustFor[big.Int](t).Canonical(),
		mustFor[struct{ *base }](t).Canonical(),
		mustFor[struct {
			A int `msgpack:"-"`
		}](t).Canonical(),
	} {
		assert.ErrorContains(t, err, "cannot be a key")
	}
}
