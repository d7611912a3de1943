// Command crash is a worker binary whose C code fails.
package main

/*
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static int *volatile nowhere;
static volatile int zero, seven = 7;

static void fault(void) { *nowhere = 1; }
static void check(int size) { assert(size > 0); }

static void pastTheEnd(void) {
	*(volatile char *)mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0) = 1;
}

static void divide(void) {
	zero = seven / zero;
	raise(SIGFPE); // arm64 does not trap
}

static void *faultThere(void *unused) { fault(); return unused; }

static void faultInThread(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, faultThere, NULL);
	pthread_join(thread, NULL);
}
*/
import "C"

import (
	"context"

	"dragonmp.example/worker"
)

func main() {
	for name, crash := range map[string]func(){
		"fault":  func() { C.fault() },
		"assert": func() { C.check(0) },
		"abort":  func() { C.abort() },
		"bus":    func() { C.pastTheEnd() },
		"divide": func() { C.divide() },
		"thread": func() { C.faultInThread() },
	} {
		worker.Register(name, func(context.Context, int) (int, error) { crash(); return 0, nil })
	}
	worker.Init()
}
