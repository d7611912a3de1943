// Package pool spreads calls of a function over worker processes.
//
// A worker runs one task at a time, always on the OS thread that ran its
// initializer. If it dies, it is replaced and the item that it was running fails
// with an [*mp.ExitError]; a death never hangs a pool. A task may start processes
// and pools of its own.
//
// # Stopping work
//
// When an item's [Timeout] passes, or its call is cancelled, the item's context
// ends. If the function has not returned a second later, its worker is killed and
// replaced.
//
// # Strategies
//
// [Native], the default, keeps batches of items in shared memory, where workers
// claim them one at a time. [Patched] is Python's pool: one queue of chunks and
// one of results. They differ in what a failure costs:
//
//	                  NATIVE                      PATCHED
//	a worker dies     its running item fails      its whole chunk fails
//	an item fails     Map cancels the others      Map lets them finish first
//	a chunk is slow   idle workers join in        its worker does it alone
//
// # Other programs
//
// A function from [worker.External] runs on workers of its own program. The pool
// starts a full set of them on first use, so they are in addition to the pool's
// first set, which belongs to the [Initializer]'s program or else to this one.
package pool
