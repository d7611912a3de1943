import multiprocessing
import queue
import threading
import time
import unittest

import dragonmp
from support import die, far, finish, spawn


def echo(source: dragonmp.Queue, sink: dragonmp.Queue) -> None:
    for message in source:
        sink.put(message)
    sink.close()


def take_and_die(tasks: dragonmp.JoinableQueue) -> None:
    tasks.get()
    tasks.task_done()
    tasks.get()
    die()


def answer_on_the_end_sent(ends: dragonmp.Queue) -> None:
    end = ends.get()["reply"]
    end.send(end.recv() + 1)


class QueueTest(unittest.TestCase):
    def test_messages_of_any_size_keep_their_order_through_another_process(self) -> None:
        there, back = dragonmp.Queue(node=far()), dragonmp.Queue()
        child = spawn(echo, there, back)
        messages = [None, b"", *(b"x" * n for n in (65532, 65533, 65534, 3 << 20)), *range(100)]
        for message in messages:
            there.put(message)
        there.close()
        self.assertEqual(list(back), messages)
        finish(child)

    def test_full_and_empty(self) -> None:
        q = dragonmp.Queue(2, node=far(), return_when="deposited")
        self.assertEqual((q.qsize(), q.empty(), q.full()), (0, True, False))
        self.assertRaises(queue.Empty, q.get_nowait)
        self.assertRaises(queue.Empty, q.get, False, 100)
        self.assertRaises(queue.Empty, q.get, timeout=-1)
        began = time.monotonic()
        self.assertRaises(queue.Empty, q.get, timeout=0.07)
        self.assertGreaterEqual(time.monotonic() - began, 0.07)
        q.put(1)
        q.put_nowait(2)
        q.join_thread()
        self.assertEqual((q.qsize(), q.empty(), q.full()), (2, False, True))
        self.assertRaises(queue.Full, q.put_nowait, 3)
        self.assertRaises(queue.Full, q.put, 3, timeout=0.01)
        self.assertEqual([q.get(timeout=float("inf")), q.get_nowait()], [1, 2])

    def test_a_closed_queue_drains_and_then_raises_value_error(self) -> None:
        q = dragonmp.Queue()
        q.put(1)
        q.close()
        q.close()
        self.assertRaises(ValueError, q.put, 2)
        self.assertEqual(q.get(), 1)
        self.assertRaises(dragonmp.ClosedError, q.get)

    def test_waiting_lets_other_threads_run(self) -> None:
        q, results = dragonmp.Queue(1), dragonmp.Queue()
        threads = [threading.Thread(target=lambda: results.put(sum(q))) for _ in range(4)]
        for thread in threads:
            thread.start()
        for i in range(500):
            q.put(i)
        q.close()
        self.assertEqual(sum(results.get() for _ in threads), sum(range(500)))
        for thread in threads:
            thread.join()

    def test_join_reports_a_message_that_died_with_its_receiver(self) -> None:
        tasks = dragonmp.JoinableQueue()
        self.assertRaises(ValueError, tasks.task_done)
        tasks.put(1)
        tasks.put(2)
        child = spawn(take_and_die, tasks)
        self.assertRaises(dragonmp.OwnerDiedError, tasks.join)
        tasks.recover()
        tasks.join()
        child.join()
        self.assertEqual(child.exitcode, -9)


class PipeTest(unittest.TestCase):
    def test_an_end_in_a_message_works_though_the_sender_closes_its_copy(self) -> None:
        ours, theirs = dragonmp.Pipe()
        ends = dragonmp.Queue()
        with theirs:
            ends.put({"reply": theirs})
        child = spawn(answer_on_the_end_sent, ends)
        ours.send(41)
        self.assertTrue(ours.poll(None))
        self.assertEqual(ours.recv(), 42)
        self.assertRaises(EOFError, ours.recv)
        finish(child)
        self.assertRaises(BrokenPipeError, ours.send, 1)
        self.assertTrue(theirs.closed)
        for use in (theirs.recv, theirs.poll, lambda: theirs.send(1)):
            self.assertRaises(OSError, use)

    def test_one_way(self) -> None:
        reader, writer = dragonmp.Pipe(False)
        self.assertEqual(
            [(end.readable, end.writable) for end in (reader, writer)], [(True, False), (False, True)]
        )
        for misuse in (writer.recv, writer.poll, lambda: reader.send(1)):
            self.assertRaises(OSError, misuse)
        self.assertFalse(reader.poll())
        writer.send(1)
        writer.close()
        self.assertEqual(list(reader), [1])

    def test_bytes(self) -> None:
        a, b = dragonmp.Pipe()
        for offset, size in ((-1, None), (7, None), (2, 5), (2, -1)):
            self.assertRaises(ValueError, a.send_bytes, b"abcdef", offset, size)
        a.send_bytes(b"abcdef", 2, 3)
        self.assertRaises(OSError, b.recv_bytes, 2)
        self.assertEqual(b.recv_bytes(3), b"cde")
        a.send(5)
        self.assertRaises(TypeError, b.recv_bytes)
        self.assertEqual((b.poll(), dragonmp.wait([a, b]), b.recv()), (True, [b], 5))
        room = bytearray(4)
        a.send_bytes(b"xy")
        self.assertEqual((b.recv_bytes_into(room, 1), room), (2, b"\0xy\0"))
        a.send_bytes(b"too long")
        with self.assertRaises(multiprocessing.BufferTooShort) as caught:
            b.recv_bytes_into(room)
        self.assertEqual(caught.exception.args, (b"too long",))

    def test_wait_returns_all_that_are_ready_and_takes_nothing(self) -> None:
        (a, b), q, event = dragonmp.Pipe(), dragonmp.Queue(node=far()), dragonmp.Event()
        self.assertEqual(dragonmp.wait([b, q, event], 0.01), [])
        q.put(1)
        self.assertEqual(dragonmp.wait([b, q, event]), [q])
        q.get()
        a.send(2)
        event.set()
        self.assertEqual(dragonmp.wait([b, q, event], -1), [b, event])
        self.assertEqual(b.recv(), 2)
        self.assertRaises(TypeError, dragonmp.wait, [3])
