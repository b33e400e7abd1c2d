"""Spins in C at many kinds of place, and prints the traceback of each: places.py [PLACE]...

A traceback is a line of frames, as a profile shows them under --lines, with tabs between.
"""
import asyncio
import functools
import os
import sys
import threading
import time

import native

MILLISECONDS = 20


def frames_from(frame):
    frames = []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append(f"{name} ({code.co_filename}:{frame.f_lineno})")
        frame = frame.f_back
    return frames[::-1]


def here(outer=()):
    """Prints the caller's traceback, and returns how long it is to spin."""
    sys.stdout.write("\t".join([*outer, *frames_from(sys._getframe(1))]) + "\n")
    sys.stdout.flush()
    return MILLISECONDS


def spin():
    native.spin(here())


def through_c(function):
    return native.call(function)


def lines():
    native.spin(here())
    for _ in range(1):

        native.spin(here())
    max(1,
        native.spin(here()) or 0,
        3)
    far_apart = "def far():\n" + "    x = [1, 2.5, x] if 0 else 0\n" * 200 + "\n" * 300
    run_source(far_apart + "    spin()\nfar()", "far.py")


def run_source(source, file):
    exec(compile(source, file, "exec"), {"spin": spin})


class Outer:
    class Inner:
        def __init__(self):
            if self.warm:
                spin()

        warm = False

        @property
        def value(self):
            def local():
                return [(lambda: spin())() for _ in "x"]
            return local()


def qualified():
    for i in range(100):  # the specializing interpreter then calls __init__ from a frame of its own
        Outer.Inner.warm = i == 99
        inner = Outer.Inner()
    return inner.value


class Name(str):
    """Its instances keep their text apart from their header."""


def non_ascii():
    for name, file in [("café", "größe.py"), ("函数", "файл.py"), ("𠀀", "🐍.py")]:
        run_source(f"def {name}():\n    spin()\n{name}()", file)
    exec(compile("spin()", "x", "exec").replace(co_filename=Name("subclass.py")))


def generators():
    def inner():
        yield spin()
        yield spin()

    def outer():
        yield from inner()

    for _ in outer():
        pass
    return sum(1 for _ in map(lambda _: spin(), "x"))


def coroutines():
    async def leaf():
        await asyncio.sleep(0)
        spin()

    async def numbers():
        yield await leaf()

    async def task():
        async for _ in numbers():
            spin()

    asyncio.run(task())


def catcher():
    try:
        yield
    except KeyError:
        yield spin()


def exceptions():
    class Finalized:
        def __del__(self):
            spin()

    try:
        through_c(lambda: 1 / 0)
    except ZeroDivisionError:
        spin()
    generator = catcher()
    next(generator)
    generator.throw(KeyError())
    Finalized()


def delegated_throw():
    def delegator():
        yield from catcher()

    generator = delegator()
    next(generator)
    generator.throw(KeyError())


def traced():
    def tracer(frame, event, argument):
        if event == "line":
            spin()
        return tracer

    def generator():
        yield

    sys.settrace(tracer)
    next(generator())
    sys.settrace(None)


def callbacks():
    through_c(lambda: sorted("x", key=lambda _: through_c(spin)))


def threads():
    def with_gil():
        native.spin(here())

    def without_gil():
        native.spin(here(), True)

    done = threading.Event()
    idle = [threading.Thread(target=done.wait) for _ in range(20)]
    busy = [threading.Thread(target=target) for target in (with_gil, without_gil, without_gil)]
    for thread in busy + idle:
        thread.start()
    native.spin(here(), True)
    for thread in busy:
        thread.join()
    done.set()


def forked():
    def fork():
        if os.fork() == 0:
            spin()
            os._exit(0)
        os.wait()

    fork()
    thread = threading.Thread(target=fork)
    thread.start()
    thread.join()


def deep(depth=1000):
    return deep(depth - 1) if depth else spin()


def crossings(count=100):
    return through_c(functools.partial(crossings, count - 1)) if count else spin()


def reused():
    """Code objects that differ in little, each made where the last one was."""
    for name, gap in [("aaa", 1), ("bbb", 1), ("bbb", 2), ("bbb", 3), ("bbb", 4), ("bbb", 5)]:
        namespace = {"spin": spin}
        exec(f"def {name}():\n" + " x = 1\n" * 4 + "\n" * (gap + 2) + " spin()", namespace)
        namespace.pop(name)()


def subinterpreter():
    try:
        import _interpreters as interpreters
    except ImportError:
        import _xxsubinterpreters as interpreters
    source = ("import sys; sys.path[:] = {!r}\nimport native, places\n"
              "def inside():\n"
              "    native.spin(places.here({outer!r}))\n"
              "    native.spin(places.here({outer!r}), True)\n"
              "inside()")

    def run(source):
        return interpreters.run_string(child, source.format(sys.path, outer=callers()))

    def callers():
        return frames_from(sys._getframe(1))

    child = interpreters.create()
    assert run(source) is None
    interpreters.destroy(child)


def linger():
    """For a walk that is finished in user space, and needs to read generated code."""
    time.sleep(1)


PLACES = [lines, qualified, non_ascii, generators, coroutines, exceptions, traced, callbacks,
          threads, forked, deep, crossings, reused, subinterpreter]
if sys.version_info >= (3, 10):
    PLACES.append(delegated_throw)

if __name__ == "__main__":
    sys.setrecursionlimit(5000)
    for place in [globals()[name] for name in sys.argv[1:]] or PLACES:
        place()
