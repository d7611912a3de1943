package progress

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDescribe(t *testing.T) {
	for want, got := range map[string]string{
		"0  0:00":                         describe(0, -1, 0),
		"0/0  0:01":                       describe(0, 0, time.Second),
		"0/10  1:05":                      describe(0, 10, 65*time.Second),
		"25/100  2.5/s  0:30 left":        describe(25, 100, 10*time.Second),
		"2/100  60.0s each  1:38:00 left": describe(2, 100, 2*time.Minute),
		"100/100  10.0/s  0:10":           describe(100, 100, 10*time.Second),
		"12345  1234/s  0:10":             describe(12345, -1, 10*time.Second),
	} {
		assert.Equal(t, want, got)
	}
	assert.NotContains(t, describe(1, math.MaxInt, time.Hour), "-")
}
