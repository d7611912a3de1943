import contextlib
import os
import queue
import random
import signal
import threading
import unittest
from collections.abc import Callable, Iterator

import dragonmp
from support import far, spawn


@contextlib.contextmanager
def alarm(handler: Callable[..., object]) -> Iterator[None]:
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def idle() -> None:
    signal.pause()


class InterruptTest(unittest.TestCase):
    def interrupt(self, wait: Callable[[], object]) -> None:
        """Sends Ctrl-C during a wait that has no other end. On a busy machine it may come before."""
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
        with self.assertRaises(KeyboardInterrupt):
            timer.start()
            wait()
        timer.join()

    def test_ctrl_c_ends_every_wait_and_changes_nothing(self) -> None:
        empty, full = dragonmp.Queue(node=far()), dragonmp.JoinableQueue(1)
        lock, semaphore, condition = dragonmp.Lock(node=far()), dragonmp.Semaphore(0), dragonmp.Condition()
        (end, _), child = dragonmp.Pipe(), spawn(idle)
        full.put(1)
        with lock, condition:
            for wait in (
                empty.get,
                lambda: full.put(2),
                full.join,
                end.recv,
                lock.acquire,
                semaphore.acquire,
                condition.wait,
                dragonmp.Event().wait,
                dragonmp.Barrier(2).wait,
                child.join,
                lambda: dragonmp.Dict().wait("key"),
                lambda: dragonmp.wait([empty, child]),
                lambda: dragonmp.open("never", None),
            ):
                self.interrupt(wait)
        empty.put(3)
        self.assertEqual(
            (empty.get(), full.qsize(), semaphore.get_value(), lock.acquire(False)), (3, 1, 0, True)
        )
        child.kill()
        child.join()

    def test_a_handler_that_returns_leaves_the_wait_alone_and_may_wait_itself(self) -> None:
        barrier, idle_event = dragonmp.Barrier(2), dragonmp.Event()
        other = threading.Thread(target=barrier.wait)

        def handler(*_: object) -> None:
            idle_event.wait(0.12)
            other.start()

        with alarm(handler):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            self.assertIn(barrier.wait(), (0, 1))
        other.join()
        self.assertFalse(barrier.broken)

    def test_a_message_that_comes_with_the_interrupt_is_not_lost(self) -> None:
        q = dragonmp.Queue()

        def signal_and_put() -> None:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
            q.put("message")

        sender = threading.Timer(0.01, signal_and_put)
        with alarm(signal.default_int_handler), self.assertRaises(KeyboardInterrupt):
            sender.start()
            q.get()
        sender.join()
        again = dragonmp.from_bytes(q.to_bytes())
        self.assertEqual((again.qsize(), again.get_nowait()), (1, "message"))
        self.assertRaises(queue.Empty, q.get_nowait)

    def storm(self, work: Callable[[], None], after_each: Callable[[], None]) -> None:
        """Interrupts a busy loop at random instructions."""
        delays = random.Random(1)
        with alarm(signal.default_int_handler):
            for _ in range(1000):
                try:
                    signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-6, 2e-4))
                    while True:
                        work()
                except KeyboardInterrupt:
                    after_each()

    def test_no_message_is_lost_or_doubled_wherever_the_interrupt_falls(self) -> None:
        q, sent, got = dragonmp.Queue(), [], []

        def top_up() -> None:
            for _ in range(50 - q.qsize()):
                sent.append([len(sent), 1j])
                q.put(sent[-1])

        def take() -> None:
            try:
                got.append(q.get_nowait())
            except queue.Empty:
                pass

        self.storm(take, top_up)
        q.close()
        self.assertEqual(got + list(q), sent)

    def test_with_never_leaves_a_lock_held_wherever_the_interrupt_falls(self) -> None:
        lock = dragonmp.Lock()

        def hold() -> None:
            with lock:
                pass

        def check() -> None:
            self.assertTrue(lock.acquire(False))
            lock.release()

        self.storm(hold, check)
