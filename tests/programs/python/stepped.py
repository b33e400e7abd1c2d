"""Enters and leaves frames in every way, between two SIGURGs that tell a stepper where to look.

It first writes every chain of functions that the stretch goes through to the file `chains`.
"""
import os
import signal
import sys


def leaf():
    return 1


def closure():
    cell = leaf()
    return (lambda: cell)()


def generator():
    yield leaf()


def delegator():
    yield from generator()


def key(_):
    return closure()


def raiser(_):
    raise KeyError


class Made:
    def __init__(self):
        leaf()


def work():
    max((1,), key=key)
    list(delegator())
    for _ in generator():
        Made()
    try:
        max((1,), key=raiser)
    except KeyError:
        leaf()


def note(frame, event, argument):
    names = []
    while frame:
        names.append(getattr(frame.f_code, "co_qualname", frame.f_code.co_name))
        frame = frame.f_back
    chains.add("\t".join(reversed(names)))


chains = set()
sys.setprofile(note)
work()
sys.setprofile(None)
with open("chains", "w") as file:
    print(*chains, sep="\n", file=file)
for _ in range(100):  # warm code is specialized, and pushes frames in more ways
    work()
os.kill(os.getpid(), signal.SIGURG)
work()
os.kill(os.getpid(), signal.SIGURG)
