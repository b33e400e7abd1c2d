"""pprof files made and read straight from the wire format, as a check on truestack's own code."""
import collections
import gzip


def varint(number):
    number %= 1 << 64
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def message(*fields):
    """Each field is (number, an int or bytes)."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int)
                    else varint(number << 3 | 2) + varint(len(value)) + value
                    for number, value in fields)


def encode(samples, types=(("samples", "count"),), period=0):
    """Each sample is (frames from the root, values, labels).

    A frame is a name, or (name, file, line, mapping). A name that starts with ~ is a replaced one.
    """
    strings, fields, ids = {b"": 0}, [], {}

    def string(text):
        return strings.setdefault(text if isinstance(text, bytes) else text.encode(), len(strings))

    def location(name, file="", line=0, mapping="/bin/app"):
        if (key := (name, file, line, mapping)) not in ids:
            ids[key] = own = len(ids) + 1
            fields.append((3, message((1, own), (5, string(mapping)))))
            fields.append((5, message((1, own), (2, string(name)), (4, string(file)))))
            fields.append((4, message((1, own), (2, own), (4, message((1, own), (2, line))))))
        return ids[key]

    for frames, values, labels in samples:
        shown, replaced = [], []
        for frame in reversed(frames):
            if frame[0] == "~":
                replaced += [(1001, len(shown)), (1001, location(frame[1:]))]
            else:
                shown.append((1, location(*frame) if isinstance(frame, tuple) else location(frame)))
        tags = [(3, message((1, string(key)), (3, value) if isinstance(value, int)
                            else (2, string(value)))) for key, value in labels.items()]
        fields.append((2, message(*shown, *replaced, *((2, value) for value in values), *tags)))
    fields += [(1, message((1, string(kind)), (2, string(unit)))) for kind, unit in types]
    if period:
        fields += [(11, message((1, string("cpu")), (2, string("nanoseconds")))), (12, period)]
    return gzip.compress(message(*fields, *((6, text) for text in strings)))


def take_varint(data, at):
    number, shift = 0, 0
    while data[at] > 127:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def parse(data):
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = take_varint(data, at)
        value, at = (data[at:at + 8], at + 8) if key & 7 == 1 else take_varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[key >> 3].append(value)
    return fields


def packed(chunks):
    data, at = b"".join(chunks), 0
    while at < len(data):
        number, at = take_varint(data, at)
        yield number


def decode(body):
    """The first value by stack, as a tool that knows nothing of truestack sees them."""
    profile = parse(gzip.decompress(body))
    strings = [text.decode() for text in profile[6]]
    names = {function[1][0]: strings[function[2][0]] for function in map(parse, profile[5])}
    locations = {location[1][0]: [names[parse(line)[1][0]] for line in location[4]]
                 for location in map(parse, profile[4])}
    stacks = collections.Counter()
    for sample in map(parse, profile[2]):
        frames = [name for location in packed(sample[1]) for name in locations[location]]
        stacks[tuple(reversed(frames))] += next(packed(sample[2]))
    return stacks


def with_times(profile, times, seconds):
    """Adds when samples were taken. Each is (milliseconds, index of a sample), in order."""
    ticks = b"".join(varint(now - before)
                     for (now, _), (before, _) in zip(times, [(0, 0), *times]))
    stamps = message((2, 10 ** 6), (3, ticks), (4, b"".join(varint(index) for _, index in times)))
    return gzip.compress(gzip.decompress(profile) + message(
        (9, 10 ** 18), (10, seconds * 10 ** 9), (1001, 2), (1003, stamps)), 1)
