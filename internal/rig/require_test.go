package rig

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

type verdict struct {
	testing.TB
	text chan string
}

func (v verdict) Fatalf(format string, args ...any) { v.end("fail: "+format, args) }
func (v verdict) Skipf(format string, args ...any)  { v.end("skip: "+format, args) }

func (v verdict) end(format string, args []any) {
	v.text <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestUnavailableSkipsUnlessRequired(t *testing.T) {
	for required, want := range map[string]string{"": "^skip: .*no sshd", "1": "^fail: .*no sshd"} {
		t.Setenv("DRAGONMP_REQUIRE_CLUSTER", required)
		v := verdict{t, make(chan string)}
		go unavailable(v, errors.New("no sshd"))
		assert.Regexp(t, want, <-v.text)
	}
}
