"""Made-up recordings whose samples have times, so that what a cut should hold is known."""
import collections
import pathlib
import random

import pprof_wire


def save_timed(name, samples, seconds):
    """Each sample is (milliseconds, frames, labels as pairs)."""
    counts = collections.Counter(sample[1:] for sample in samples)
    indexes = {key: index for index, key in enumerate(counts)}
    profile = pprof_wire.encode([(frames, [count], dict(labels))
                                 for (frames, labels), count in counts.items()], period=10 ** 6)
    times = sorted((sample[0], indexes[sample[1:]]) for sample in samples)
    pathlib.Path(name).write_bytes(pprof_wire.with_times(profile, times, seconds))
    return name


def thread(number, **more):
    return (("comm", "app"), ("pid", 1), ("tid", number), ("thread", f"worker-{number}"),
            *more.items())


def spiky():
    """Ten seconds of `steady` in one thread, and `spike` in another from 4 to 6."""
    return save_timed("spiky.pb.gz", [
        *((ms, ("main", "steady"), thread(1, route="/look")) for ms in range(0, 10000, 10)),
        *((ms, ("main", "spike"), thread(2, route="/buy")) for ms in range(4000, 6000, 2))], 10)


def large(stacks, samples):
    """The samples of 100 seconds in eight threads."""
    chance = random.Random(1)
    functions = [f"f{number}" for number in range(3000)]
    kinds = [((*chance.choices(functions[:12], k=3), *chance.choices(functions, k=3)),
              thread(1 + number % 8)) for number in range(stacks)]
    return [(number * 100000 // samples, *kinds[number if number < stacks
                                                else int(stacks * chance.random() ** 3)])
            for number in range(samples)]
