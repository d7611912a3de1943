#!/usr/bin/python3
"""The same program is here in each language: see counter_test.go."""

import dragonmp

orders, replies, lock, counter = map(dragonmp.open, ("orders", "replies", "lock", "counter"))
while True:
    adds = orders.get()
    for _ in range(adds):
        with lock:
            counter.value += 1
    try:
        if adds == 0:
            lock.acquire()
        if adds < 0:
            lock.recover()
            lock.release()
        replies.put("held" if adds == 0 else "done")
    except dragonmp.OwnerDiedError:
        replies.put("owner died")
