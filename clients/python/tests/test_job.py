import copy
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import dragonmp
from dragonmp._abi import BAD_HANDLE
from dragonmp._library import lib
from support import far, finish, spawn


def publish_place() -> None:
    dragonmp.publish("child's place", dragonmp.Value(None, dragonmp.place()))


def python(program: str, **variables: str | None) -> str:
    """Runs a program outside the job's control, and returns what it wrote."""
    env = {name: value for name, value in (os.environ | variables).items() if value is not None}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    return done.stdout + done.stderr


class NameTest(unittest.TestCase):
    def test_names(self) -> None:
        child = spawn(publish_place)
        self.assertEqual(
            dragonmp.Value.open("child's place", None).value, [far(), len(dragonmp.nodes()), 0, 1]
        )
        finish(child)
        self.assertRaisesRegex(TypeError, "is a Value, not a Queue", dragonmp.Queue.open, "child's place")
        self.assertRaises(FileExistsError, dragonmp.publish, "child's place", dragonmp.Lock())
        dragonmp.unpublish("child's place")
        self.assertRaises(FileNotFoundError, dragonmp.open, "child's place")
        self.assertRaises(TimeoutError, dragonmp.open, "child's place", 0.01)
        self.assertRaises(ValueError, dragonmp.open, "a\0b")

    def test_copies_of_a_handle_are_independent(self) -> None:
        q = dragonmp.Queue(node=dragonmp.nodes()[0].host)
        for other in (copy.copy(q), pickle.loads(pickle.dumps(q)), dragonmp.from_bytes(q.to_bytes())):
            other.put(1)
        self.assertEqual([q.get() for _ in range(3)], [1, 1, 1])
        dropped = copy.copy(q)._handle
        self.assertEqual(lib.drop(dropped), BAD_HANDLE)
        q.free()
        q.free()
        for freed in (q, other):
            self.assertRaises(dragonmp.ClosedError, freed.get)
        for junk in (b"", b"\x01", b"\xc7\x12\x04"):
            self.assertRaises((TypeError, ValueError), dragonmp.from_bytes, junk)

    def test_bad_arguments(self) -> None:
        self.assertRaises(ValueError, dragonmp.Queue, node=-1)
        self.assertRaises(ValueError, dragonmp.Queue, 1 << 64)
        self.assertRaises(ValueError, dragonmp.Queue, return_when="soon")
        self.assertRaises(ValueError, dragonmp.Queue().get, timeout=float("nan"))
        self.assertRaises(TypeError, dragonmp.Queue().get, timeout="1")


class ProcessTest(unittest.TestCase):
    def test_arguments_environment_and_folder_arrive_as_they_are(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            script = 'printf %s "$0$X" > out; exit 3'
            child = dragonmp.start_command(["sh", "-c", script, "a $b"], env={"X": "=é"}, cwd=folder, node=0)
            child.join()
            with open(os.path.join(folder, "out"), encoding="utf-8") as out:
                self.assertEqual((child.exitcode, out.read()), (3, "a $b=é"))
        self.assertRaises(FileNotFoundError, dragonmp.start_command, ["dragonmp-no-such-program"])
        self.assertRaises(TypeError, dragonmp.start_command, "true")
        self.assertRaises(ValueError, dragonmp.start_command, [])

    def test_terminate(self) -> None:
        child = dragonmp.start_command(["sleep", "600"], node=far(), grace_period=600)
        child.join(0.01)
        self.assertEqual((child.is_alive(), child.exitcode, child.pid > 0), (True, None, True))
        self.assertRaises(ValueError, child.close)
        child.terminate()
        self.assertEqual(dragonmp.wait([child]), [child])
        self.assertEqual((child.is_alive(), child.exitcode), (False, -signal.SIGTERM))
        child.close()
        child.close()
        self.assertRaises(ValueError, child.is_alive)

    def test_a_spawned_child_of_multiprocessing_can_use_a_handle(self) -> None:
        q = dragonmp.Queue()
        child = multiprocessing.get_context("spawn").Process(target=q.put, args=(1,))
        child.start()
        child.join()
        self.assertEqual((child.exitcode, q.get_nowait()), (0, 1))

    def test_use_after_fork_is_an_error_and_leaves_the_parent_alone(self) -> None:
        q, lock = dragonmp.Queue(), dragonmp.Lock()
        q.put(1)
        with lock:
            if (pid := os.fork()) == 0:
                refused = 0
                try:
                    for use in (q.get, lambda: q.put(2), lock.release, dragonmp.Queue):
                        try:
                            use()
                        except dragonmp.ForkedError as error:
                            refused += "start_command" in str(error)
                finally:
                    os._exit(refused)
            self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), 4)
        self.assertEqual((q.qsize(), q.get()), (1, 1))


class LibraryTest(unittest.TestCase):
    def test_a_missing_library_is_reported_at_first_use(self) -> None:
        said = python("import dragonmp; print('imported'); dragonmp.Lock()", DRAGONMP_LIBRARY="/no/such.so")
        self.assertRegex(
            said, r"(?s)^imported.*LibraryError: .*/no/such.so.*make -C clients.*DRAGONMP_LIBRARY"
        )

    def test_a_checkout_finds_its_own_build(self) -> None:
        with tempfile.TemporaryDirectory() as clients:
            shutil.copytree(dragonmp.__path__[0], Path(clients, "python", "dragonmp"))
            for folder in ("c", "build"):
                Path(clients, folder).mkdir()
            Path(clients, "c", "dragonmp.h").touch()
            Path(clients, "build", "libdragonmp.so.1").symlink_to(os.environ["DRAGONMP_LIBRARY"])
            program = "import dragonmp; print(dragonmp.Semaphore(3).get_value())"
            self.assertEqual(python(program, PYTHONPATH=f"{clients}/python", DRAGONMP_LIBRARY=None), "3\n")

    def test_outside_a_job(self) -> None:
        program = "import dragonmp; dragonmp.serve(); print('returned'); dragonmp.Lock()"
        self.assertRegex(python(program, DRAGONMP_AGENT=None), r"(?s)^returned.*NoJobError: .*dragonrun")

    def test_numpy_is_not_needed(self) -> None:
        program = (
            "import sys, array, dragonmp; q = dragonmp.Queue(); q.put([array.array('d', [1])]); "
            "print(q.get(), 'numpy' in sys.modules)"
        )
        self.assertEqual(python(program), "[array('d', [1.0])] False\n")
