#!/usr/bin/python3
"""Squares each number."""

import numpy

import dragonmp


def main() -> None:
    source, sink = dragonmp.open("in"), dragonmp.open("out")
    dragonmp.open("nodes")["Python"] = dragonmp.place().node

    while True:
        try:
            row = numpy.asarray(source.recv())
        except EOFError:
            return
        sink.send(row * row)


if __name__ == "__main__":
    main()
