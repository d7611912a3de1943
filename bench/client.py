"""A queue round trip between two programs on the Python package.

Usage: dragonrun python3 client.py COUNT. Prints the nanoseconds that COUNT round trips took.
"""

import sys

import dragonmp
from peer import exchange


def round_trip(count: int) -> int:
    there: dragonmp.Queue[bytes] = dragonmp.Queue()
    back: dragonmp.Queue[bytes] = dragonmp.Queue()
    child = dragonmp.start_command([sys.executable, __file__, "echo"], give={"there": there, "back": back})
    return exchange(count, there.put, back.get, child.join)


def echo() -> None:
    source, sink = dragonmp.open("there"), dragonmp.open("back")
    while message := source.get():
        sink.put(message)


if sys.argv[1] == "echo":
    echo()
else:
    print(round_trip(int(sys.argv[1])))
