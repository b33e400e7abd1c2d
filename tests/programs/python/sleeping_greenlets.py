"""Prints, as JSON, the frames of each greenlet of gevent that waits, and then hangs."""
import gc
import json
import sys

import gevent
import gevent.event


def frames_of(greenlet):
    frames, frame = [], greenlet.gr_frame
    while frame:
        code = frame.f_code
        frames.append(f"{getattr(code, 'co_qualname', code.co_name)} "
                      f"({code.co_filename}:{frame.f_lineno})")
        frame = frame.f_back
    return frames[::-1]


def sleeper():
    gevent.sleep(600)


def through_c():
    sorted([1], key=lambda _: gevent.event.Event().wait())


def report():
    print(json.dumps([frames_of(each) for each in (*greenlets, main)]), flush=True)


main = gevent.getcurrent()
greenlets = [gevent.spawn(sleeper), gevent.spawn(through_c)]
gc.collect()
greenlets += [gevent.spawn(sleeper)]
gevent.get_hub().loop.timer(0.1).start(report)
gevent.sleep(float(sys.argv[1]))
