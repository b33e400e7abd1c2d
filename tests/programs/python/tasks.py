"""Tasks that await each other in every way. With `uvloop` among its arguments, on that loop.

still:   prints, as JSON, each task's frames by the interpreter's own account, and then hangs.
busy:    each innermost task in turn prints its frames and those of its awaiters, and computes.
serving: two endpoints wait for different times, and it prints how long each has waited in all.
many:    10,000 tasks hang, of which a tenth elsewhere.
"""
import asyncio
import gc
import json
import sys
import time
import types

awaiters = {}
background = set()


def describe(frame):
    code = frame.f_code
    return f"{getattr(code, 'co_qualname', code.co_name)} ({code.co_filename}:{frame.f_lineno})"


def own_frames(task):
    """From the outermost."""
    frames, inner = [], task.get_coro()
    while inner is not None:
        kind = {"coroutine": "cr", "generator": "gi", "async_generator": "ag"}.get(
            type(inner).__name__)
        if kind:
            frames.append(describe(getattr(inner, f"{kind}_frame")))
            inner = getattr(inner, "gi_yieldfrom" if kind == "gi" else f"{kind}_await")
        elif type(inner).__name__ in ("coroutine_wrapper", "async_generator_asend"):
            inner = gc.get_referents(inner)[0]
        else:
            break
    return frames


def frames_of(task):
    return frames_of(awaiters.get(task)) + own_frames(task) if task else []


def child(coroutine, name):
    task = asyncio.ensure_future(coroutine)
    task.set_name(name)
    background.add(task)
    task.add_done_callback(background.discard)
    awaiters[task] = asyncio.current_task()
    return task


def compute():
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        pass


async def leaf():
    await asyncio.sleep(0.01)
    if "busy" in sys.argv:
        task = asyncio.current_task()
        print(json.dumps([task.get_name(), frames_of(awaiters.get(task))]))
        compute()
    await asyncio.sleep(0.5 if "busy" in sys.argv else 600)


async def numbers():
    await leaf()
    yield 1


class Wrapped:
    def __await__(self):
        return leaf().__await__()


@types.coroutine
def legacy():
    yield from leaf()


async def through_others():
    async for _ in numbers():
        pass


async def through_wrapper():
    await Wrapped()


async def through_legacy():
    await legacy()


async def directly():
    await child(leaf(), "direct")


async def gathering():
    await asyncio.gather(child(leaf(), "gathered"), child(directly(), "between"))


async def waiting():
    await asyncio.wait([child(leaf(), "waited")])


async def timing():
    await asyncio.wait_for(child(leaf(), "timed"), 900)


async def shielding():
    await asyncio.shield(child(leaf(), "shielded"))


async def grouping():
    async with asyncio.TaskGroup() as group:
        awaiters[group.create_task(leaf(), name="grouped")] = asyncio.current_task()


async def not_yet_awaiting():
    async with asyncio.TaskGroup() as group:
        group.create_task(leaf(), name="alone")
        await asyncio.sleep(0.5 if "busy" in sys.argv else 600)


def report():
    print(json.dumps({task.get_name(): frames_of(task)
                      for task in asyncio.all_tasks()}), flush=True)


async def every_way():
    ways = [through_others, through_wrapper, through_legacy, gathering, waiting, timing, shielding]
    ways += [grouping, not_yet_awaiting] if hasattr(asyncio, "TaskGroup") else []
    if "still" in sys.argv:
        loop = asyncio.get_running_loop()
        loop.call_later(0.1, loop.call_later, 0.1, report)  # so a stall cannot bring it forward
    await asyncio.gather(*(child(way(), way.__name__) for way in ways))


async def query(seconds):
    await asyncio.sleep(seconds)


async def slow():
    await asyncio.gather(query(0.09))


async def quick():
    await query(0.01)


async def serving():
    waited = {slow: 0, quick: 0}

    async def client(first):
        for endpoint in ([slow, quick, quick, quick] * 25)[first:]:
            start = time.monotonic()
            await endpoint()
            waited[endpoint] += time.monotonic() - start
    await asyncio.gather(*(client(first) for first in range(4)))
    print(json.dumps({endpoint.__name__: seconds for endpoint, seconds in waited.items()}))


async def common():
    await asyncio.sleep(600)


async def rare():
    await asyncio.sleep(600)


async def many():
    background.update(asyncio.ensure_future(common() if n % 10 else rare()) for n in range(10000))
    await asyncio.sleep(0)
    print(flush=True)
    await asyncio.sleep(600)

if "uvloop" in sys.argv:
    asyncio.set_event_loop(__import__("uvloop").new_event_loop())
else:
    asyncio.set_event_loop(asyncio.new_event_loop())
asyncio.get_event_loop().run_until_complete(
    {"serving": serving, "many": many}.get(sys.argv[1], every_way)())
