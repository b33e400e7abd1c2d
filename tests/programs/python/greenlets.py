"""Spins in greenlets that were started at different depths, and prints the traceback of each."""
import sys

import greenlet
import native


def here():
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        frames.insert(0, f"{code.co_qualname} ({code.co_filename}:{frame.f_lineno})")
        frame = frame.f_back
    print("\t".join(frames), flush=True)
    return 20


def work():
    native.spin(here())


def job():
    work()
    main.switch()
    sorted([0], key=lambda _: work())  # the frames that started it are gone by now
    greenlet.greenlet(work).switch()


def start(depth):
    if depth:
        return next(map(start, [depth - 1]))  # by way of C, to use the C stack
    started = greenlet.greenlet(job)
    started.switch()
    return started


main = greenlet.getcurrent()
jobs = [start(depth) for depth in (0, 20, 5)]
work()
for waiting in jobs:
    waiting.switch()
