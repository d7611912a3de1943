// Command crash is a worker binary whose C code fails.
package main

/*
#include <assert.h>

static int *volatile nowhere;

static void fault(void) { *nowhere = 1; }
static void check(int size) { assert(size > 0); }
*/
import "C"

import (
	"context"

	"dragonmp.example/worker"
)

func main() {
	worker.Register("fault", func(context.Context, int) (int, error) { C.fault(); return 0, nil })
	worker.Register("assert", func(context.Context, int) (int, error) { C.check(0); return 0, nil })
	worker.Init()
}
