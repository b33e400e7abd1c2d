"""relay.py ROUNDS DEPTH: trades bytes with a child, that deep in calls, and prints the time."""
import os
import sys
import time


def trade(depth, source, sink):
    if depth:
        return trade(depth - 1, source, sink)
    for _ in range(int(sys.argv[1])):
        os.write(sink, os.read(source, 1))


down, up = os.pipe(), os.pipe()
os.write(down[1], b".")
child, start = os.fork(), time.monotonic()
trade(int(sys.argv[2]), *((up[0], down[1]) if child else (down[0], up[1])))
if child:
    print(f"took {time.monotonic() - start:.4f}")
