"""Runs a test module's function in a process of its own, on the job's last node."""

import importlib
import os
import sys
import time
from collections.abc import Callable

import dragonmp


def far() -> int:
    return dragonmp.place().nodes - 1


def spawn(
    function: Callable[..., None], *objects: dragonmp.Object, node: int | None = None
) -> dragonmp.Process:
    argv = [sys.executable, __file__, function.__module__, function.__name__, str(len(objects))]
    give = {f"argument{i}": thing for i, thing in enumerate(objects)}
    return dragonmp.start_command(argv, give=give, node=far() if node is None else node)


def finish(*processes: dragonmp.Process) -> None:
    for process in processes:
        process.join()
        if process.exitcode != 0:
            raise AssertionError(f"a child ended with {process.exitcode}")
        process.close()


def die() -> None:
    os.kill(os.getpid(), 9)


def until(ready: Callable[[], object]) -> None:
    while not ready():
        time.sleep(0.001)


if __name__ == "__main__":
    _, module, name, count = sys.argv
    getattr(importlib.import_module(module), name)(
        *(dragonmp.open(f"argument{i}") for i in range(int(count)))
    )
