import dataclasses
import gc
import unittest
from array import array
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import msgpack
import numpy

import dragonmp


@dataclasses.dataclass
class Point:
    X: int
    Y: float


class PayloadTest(unittest.TestCase):
    def setUp(self) -> None:
        self.queue = dragonmp.Queue()
        self.addCleanup(self.queue.free)

    def cross(self, value: object) -> Any:
        self.queue.put(value)
        return self.queue.get()

    def test_values_that_arrive_as_they_were(self) -> None:
        india = timezone(timedelta(hours=5, minutes=30), "IST")
        for value in (
            [None, True, -(1 << 63), (1 << 64) - 1, 0.1, "é\udcff", b"\0", 1 - 2j],
            {1: {(2, (3, 4)): []}},
            datetime(1, 1, 1, tzinfo=UTC),
            datetime(1969, 12, 31, 23, 59, 59, 999999, tzinfo=india),
            [array(code, [1, 2]) for code in "bhiqBHIQfd"],
            array("d"),
            dragonmp.ComplexArray([1j, 2], "f"),
            msgpack.ExtType(99, b"?"),
        ):
            self.assertEqual(repr(self.cross(value)), repr(value))

    def test_values_that_are_converted(self) -> None:
        for value, arrives in (
            ((1, bytearray(b"a")), [1, b"a"]),
            (Point(1, 2.5), {"X": 1, "Y": 2.5}),
            (timedelta(microseconds=-3), -3000),
            ([numpy.int8(1), numpy.float32(0.5), numpy.complex64(1j), numpy.array(7)], [1, 0.5, 1j, 7]),
            (numpy.array([True, False]), [True, False]),
            (numpy.arange(6, dtype=">i4")[::-2], array("i", [5, 3, 1])),
        ):
            self.assertEqual(repr(self.cross(value)), repr(arrives))

    def test_numpy_uses_what_arrives_with_no_copy(self) -> None:
        for dtype in "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split():
            for length in (0, 3, 40_000):
                sent = numpy.arange(length).astype(dtype)
                for arrived in (self.cross(sent), self.cross({"x": sent})["x"]):
                    numbers = numpy.asarray(arrived)
                    self.assertEqual((numbers.dtype, numbers.flags.aligned), (sent.dtype, True))
                    self.assertTrue(numpy.array_equal(numbers, sent))
                    if length:
                        numbers[-1] = 9
                        self.assertEqual(arrived[-1], 9)

    def test_numbers_stay_valid_after_later_messages(self) -> None:
        firsts = [numpy.asarray(self.cross(numpy.ones(50_000, dtype))) for dtype in ("f8", "c8")]
        gc.collect()
        self.cross(numpy.zeros(50_000))
        self.assertEqual([first.sum() for first in firsts], [50_000, 50_000])

    def test_what_cannot_be_sent_is_a_type_error_and_sends_nothing(self) -> None:
        cycle: list[object] = []
        cycle.append(cycle)
        for value in (
            {1},
            object(),
            len,
            1 << 64,
            "\ud800",
            cycle,
            datetime(2000, 1, 1),
            timedelta.max,
            numpy.zeros((2, 2)),
            numpy.array([None]),
            numpy.datetime64("2000"),
            numpy.longdouble(1),
            numpy.ma.array([1], mask=[True]),
        ):
            with self.subTest(type(value)):
                self.assertRaises(TypeError, self.queue.put, value)
                self.assertRaises(TypeError, self.queue.put, [1, value])
        self.assertEqual((self.queue.qsize(), self.cross(1)), (0, 1))

    def test_a_message_with_no_form_in_python_does_not_block_the_queue(self) -> None:
        for value in (msgpack.Timestamp(1 << 40), {Key(): 1}):
            self.assertRaises(dragonmp.DecodeError, self.cross, value)
        self.assertEqual(self.cross(1), 1)

    def test_handles_arrive_as_the_same_objects(self) -> None:
        objects = [
            dragonmp.JoinableQueue(),
            dragonmp.Lock(),
            dragonmp.RLock(),
            dragonmp.Semaphore(),
            dragonmp.Event(),
            dragonmp.Condition(),
            dragonmp.Barrier(1),
            dragonmp.Value("i"),
            dragonmp.Array("f", [1.5]),
            dragonmp.SharedMemory(create=True, size=1),
            dragonmp.Dict(),
            *dragonmp.Pipe(),
        ]
        arrived = self.cross({"deep": [objects]})["deep"][0]
        self.assertEqual(arrived, objects)
        self.assertEqual(list(map(type, arrived)), list(map(type, objects)))
        self.assertEqual(len(set(arrived)), len(objects))
        self.assertEqual(arrived[8].read(), array("f", [1.5]))

    def test_a_handle_to_what_has_been_freed_arrives_and_is_closed(self) -> None:
        gone = dragonmp.Queue(), dragonmp.Array("d", 1), dragonmp.Pipe()[0]
        self.queue.put(gone)
        for thing in gone:
            thing.free()
        q, numbers, end = self.queue.get()
        self.assertRaises(dragonmp.ClosedError, q.get)
        self.assertRaises(dragonmp.ClosedError, len, numbers)
        self.assertRaises(OSError, end.recv)


@dataclasses.dataclass(frozen=True)
class Key:
    Name: str = ""
