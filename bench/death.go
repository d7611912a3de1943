package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

// asleep is long enough for a waiter to have stopped spinning.
const asleep = 5 * time.Millisecond

type hostage struct {
	Lock *mp.Lock
	Held *mp.Event
}

var holdForEver = worker.Register("hold for ever", func(ctx context.Context, h hostage) (struct{}, error) {
	if err := errors.Join(h.Lock.Lock(ctx), h.Held.Set()); err != nil {
		return struct{}{}, err
	}
	<-ctx.Done()
	return struct{}{}, nil
})

// newsOfDeath takes the median time from SIGKILL of a lock's holder until a waiter's
// Lock returns.
func newsOfDeath(ctx context.Context, count int) (time.Duration, error) {
	times := make([]float64, count)
	for i := range times {
		elapsed, err := killHolder(ctx)
		if err != nil {
			return 0, err
		}
		times[i] = float64(elapsed)
	}
	return time.Duration(median(times) * float64(count)), nil
}

func killHolder(ctx context.Context) (time.Duration, error) {
	lock, err1 := mp.NewLock(ctx)
	held, err2 := mp.NewEvent(ctx)
	if err := errors.Join(err1, err2); err != nil {
		return 0, err
	}
	holder, err := mp.Start(ctx, holdForEver, hostage{lock, held})
	if err == nil {
		err = held.Wait(ctx)
	}
	if err != nil {
		return 0, err
	}
	killed := make(chan time.Time, 1)
	time.AfterFunc(asleep, func() {
		killed <- time.Now()
		_ = syscall.Kill(holder.PID(), syscall.SIGKILL)
	})
	err = lock.Lock(ctx)
	elapsed := time.Since(<-killed)
	if !errors.Is(err, mp.ErrOwnerDied) {
		return 0, fmt.Errorf("wrong result: Lock returned %v", err) //nolint:errorlint // it may be nil
	}
	_, err = holder.Wait(ctx)
	_, exited := errors.AsType[*mp.ExitError](err)
	return elapsed, errors.Join(expect(exited, true, nil), lock.Free(), held.Free())
}
