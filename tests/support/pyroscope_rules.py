"""What a Pyroscope 2.2 server with its default limits does with a request to /ingest."""
import collections
import gzip
import re

from pprof_wire import packed, parse

MAX_SAMPLES, MAX_DEPTH, MAX_LABELS, MAX_SERIES = 16000, 1000, 30, 5000


class Pyroscope:
    def __init__(self):
        self.burst = 2 << 20  # uncompressed
        self.series = collections.Counter()  # the sum of the first value, by labels
        self.types = set()

    def judge(self, request):
        plain = gzip.decompress(request.body)
        if len(plain) > self.burst:
            return 429, b"push rate limit exceeded"
        profile = parse(plain)
        strings = [text.decode() for text in profile[6]]
        service, common = re.fullmatch(r"(.*?)\{(.*)\}", request.query["name"]).groups()
        common = [("service_name", service),
                  *(tuple(pair.split("=")) for pair in common.split(","))]
        samples, series = list(map(parse, profile[2])), collections.Counter()
        for sample in samples:
            own = [(strings[label[1][0]], strings[label[2][0]])
                   for label in map(parse, sample[3]) if label[2]]  # numbers are stripped
            series[tuple(sorted(common + own))] += next(packed(sample[2]))
        if not (re.fullmatch(r"[\w./-]+", service, re.ASCII) and len(samples) <= MAX_SAMPLES
                and all(len(list(packed(sample[1]))) <= MAX_DEPTH for sample in samples)
                and all(len(dict(labels)) == len(labels) <= MAX_LABELS for labels in series)
                and all(re.fullmatch(r"[A-Za-z_][\w.]*", key, re.ASCII)
                        for labels in series for key, _ in labels)):
            return 422, b"pushing IngestInput-pprof failed invalid_argument: bad profile"
        if len(self.series.keys() | series.keys()) > MAX_SERIES:
            return 429, b"Maximum active series limit exceeded"
        self.series.update(series)
        for kind in map(parse, profile[1]):
            name = strings[kind[1][0]]
            self.types.add(("cpu" if "cpu" in name else name, strings[kind[2][0]]))
        return 200, b""
