import ctypes
import gc
import operator
import unittest
from array import array

import dragonmp
from support import far, finish, spawn


def add(value: dragonmp.Value, numbers: dragonmp.Array, counts: dragonmp.Dict, go: dragonmp.Barrier) -> None:
    go.wait()  # or the parent would finish before its children had started
    for _ in range(100):
        with value.get_lock():
            value.value += 1
        with numbers.get_lock():
            numbers[1] += 0.5
        counts.apply("n", lambda n: n + 1, 0)


def reverse(memory: dragonmp.SharedMemory) -> None:
    memory.buf[:] = bytes(memory.buf)[::-1]


class ValueAndArrayTest(unittest.TestCase):
    def test_updates_from_three_processes_are_exact(self) -> None:
        shared = dragonmp.Value("q"), dragonmp.Array("d", 2), dragonmp.Dict(), dragonmp.Barrier(3)
        children = [spawn(add, *shared) for _ in range(2)]
        add(*shared)
        finish(*children)
        self.assertEqual((shared[0].value, shared[1][:], shared[2].copy()), (300, [0, 150], {"n": 300}))

    def test_a_value_keeps_to_its_type(self) -> None:
        for kind, given, held in (
            ("h", -232, -232),
            ("d", 3, 3.0),
            ("c", b"x", b"x"),
            (ctypes.c_uint8, 257, 1),
        ):
            value = dragonmp.Value(kind, given)
            self.assertEqual(repr(value.value), repr(held))
            self.assertRaises(TypeError, setattr, value, "value", "text")
        anything = dragonmp.Value(None, node=far())
        self.assertIsNone(anything.value)
        anything.value = {"a": "b" * 100_000}
        self.assertEqual(anything.value, {"a": "b" * 100_000})
        self.assertRaises(TypeError, dragonmp.Value, "x")
        self.assertRaises(TypeError, dragonmp.Value, "i", lock=dragonmp.Lock())

    def test_an_array_indexes_as_a_list_does(self) -> None:
        model = list(range(10))
        numbers = dragonmp.Array("h", model, node=far())
        for i, part in enumerate(
            (slice(2, 5), slice(None, None, -1), slice(8, 1, -3), slice(1, 99, 4), slice(5, 2))
        ):
            self.assertEqual(numbers[part], model[part])
            numbers[part] = model[part] = [i * 100 + n for n in range(len(model[part]))]
            self.assertEqual(list(numbers), model)
        numbers[-1] = 7
        self.assertEqual((len(numbers), numbers[9], numbers.read(8)), (10, 7, array("h", [model[8], 7])))
        self.assertRaises(IndexError, operator.getitem, numbers, 10)
        self.assertRaises(IndexError, operator.setitem, numbers, -11, 0)
        self.assertRaises(ValueError, operator.setitem, numbers, slice(2), [1])
        self.assertRaises(OverflowError, operator.setitem, numbers, 0, 1 << 15)
        self.assertEqual((dragonmp.Array(ctypes.c_int, 3)[:], dragonmp.Array("d", 0)[:]), ([0, 0, 0], []))


class SharedMemoryTest(unittest.TestCase):
    def test_names_and_another_process(self) -> None:
        memory = dragonmp.SharedMemory(create=True, size=4)
        memory.buf[:] = b"abcd"
        finish(spawn(reverse, memory, node=0))
        with dragonmp.SharedMemory(memory.name) as again:
            self.assertEqual((bytes(again.buf), again.size, again), (b"dcba", 4, memory))
        self.assertRaises(ValueError, getattr, again, "buf")
        self.assertRaises(FileExistsError, dragonmp.SharedMemory, memory.name, True, 1)
        memory.unlink()
        self.assertRaises(FileNotFoundError, memory.unlink)
        self.assertRaises(FileNotFoundError, dragonmp.SharedMemory, memory.name)
        self.assertRaises(ValueError, dragonmp.SharedMemory, create=True)

    def test_a_view_outlasts_the_object(self) -> None:
        memory = dragonmp.SharedMemory(create=True, size=1 << 20)
        view = memory.buf[-8:].cast("d")
        view[0] = 1.5
        memory.close()
        memory.unlink()
        del memory
        gc.collect()
        churn = dragonmp.Queue()
        for _ in range(20):  # so that the library collects its garbage too
            churn.put(bytes(1 << 20))
            churn.get()
        self.assertEqual(view[0], 1.5)

    def test_copying_works_from_any_node(self) -> None:
        memory = dragonmp.SharedMemory(create=True, size=4, node=far())
        memory.write(1, b"xy")
        self.assertEqual(memory.read(0, 4), b"\0xy\0")
        self.assertRaises(IndexError, memory.write, 3, b"xy")
        self.assertRaises(IndexError, memory.read, 0, 1 << 60)


class DictTest(unittest.TestCase):
    def test_it_behaves_as_a_dict(self) -> None:
        model = {"a": 1, 300: [2], (1, ("x", True)): None, b"k": "v" * 100_000}
        shared = dragonmp.Dict(model)
        self.assertEqual((shared.copy(), len(shared), set(shared)), (model, 4, set(model)))
        self.assertCountEqual(shared.keys(), model.keys())
        self.assertCountEqual(shared.values(), model.values())
        self.assertCountEqual(shared.items(), model.items())
        self.assertEqual(("a" in shared, "b" in shared, shared.get("b", 2)), (True, False, 2))
        self.assertEqual((shared.setdefault("a", 5), shared.setdefault("b", 5)), (1, 5))
        self.assertEqual((shared.pop(b"k"), shared.pop(b"k", None)), (model[b"k"], None))
        del shared["b"]
        for missing in (shared.__getitem__, shared.__delitem__, shared.pop, lambda k: shared.wait(k, 0.01)):
            with self.assertRaises(KeyError) as caught:
                missing("b")
            self.assertEqual(caught.exception.args, ("b",))
        self.assertIn(shared.popitem(), model.items())
        self.assertEqual(len(shared), 2)
        shared.clear()
        self.assertRaises(KeyError, shared.popitem)
        self.assertRaises(TypeError, shared.__setitem__, 1.5, 0)

    def test_apply_that_raises_changes_nothing(self) -> None:
        shared = dragonmp.Dict({"a": 1})
        self.assertRaises(ZeroDivisionError, shared.apply, "a", lambda n: n / 0)
        self.assertRaises(TypeError, shared.apply, "a", lambda n: {n})
        self.assertEqual(shared.apply("a", lambda n: n + 1), 2)
