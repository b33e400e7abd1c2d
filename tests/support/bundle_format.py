"""Reads and forges bundles, going only by docs/internals/formats.md."""
import ctypes
import dataclasses
import struct

xxhash, zstd = ctypes.CDLL("libxxhash.so.0"), ctypes.CDLL("libzstd.so.1")
xxhash.XXH3_64bits.restype = ctypes.c_uint64
zstd.ZSTD_compress.restype = zstd.ZSTD_decompress.restype = ctypes.c_size_t
SEGMENT_SIZE = 44


def checksum(data):
    return xxhash.XXH3_64bits(data, ctypes.c_size_t(len(data)))


def through_zstd(function, data, capacity, *level):
    out = ctypes.create_string_buffer(capacity)
    size = function(out, ctypes.c_size_t(capacity), data, ctypes.c_size_t(len(data)), *level)
    return out.raw[:size]


@dataclasses.dataclass
class Entry:
    id: bytes
    path: bytes
    maker: bytes
    marks: bytes  # from the fingerprint up to the count of segments
    segments: list
    sections: dict  # (grade, bytes) by name
    version: int = 1

    @staticmethod
    def parse(data):
        magic, version, table_size, table_checksum = struct.unpack_from("<8sIIQ", data)
        table, position = data[24:24 + table_size], 24 + table_size
        assert (magic, version, table_checksum) == (b"TSTKENTR", 1, checksum(table))
        *texts, table = table.split(b"\0", 3)
        marks, table = table[:27 + 2 * SEGMENT_SIZE], table[27 + 2 * SEGMENT_SIZE:]
        segments = [list(struct.unpack_from("<5QI", table, 4 + i * SEGMENT_SIZE))
                    for i in range(struct.unpack_from("<I", table)[0])]
        table, sections = table[4 + len(segments) * SEGMENT_SIZE + 4:], {}
        while table:
            name, table = table.split(b"\0", 1)
            (grade, size, expected), table = struct.unpack_from("<BQQ", table), table[17:]
            position += -position % 8 + size
            sections[name] = grade, data[position - size:position]
            assert checksum(sections[name][1]) == expected
        assert position == len(data)
        return Entry(*texts, marks, segments, sections)

    def pack(self):
        table = b"\0".join([self.id, self.path, self.maker, self.marks])
        table += struct.pack("<I", len(self.segments))
        table += b"".join(struct.pack("<5QI", *segment) for segment in self.segments)
        table += struct.pack("<I", len(self.sections))
        for name, (grade, body) in self.sections.items():
            table += name + struct.pack("<xBQQ", grade, len(body), checksum(body))
        data = struct.pack("<8sIIQ", b"TSTKENTR", self.version, len(table), checksum(table)) + table
        for _, body in self.sections.values():
            data += bytes(-len(data) % 8) + body
        return data


def read_bundle(data):
    magic, version, size, expected = struct.unpack_from("<8sIQQ", data)
    body, entries = data[28:], []
    assert (magic, version, size, expected) == (b"TSTKBNDL", 1, len(body), checksum(body))
    while body:
        size, packed = struct.unpack_from("<QQ", body)
        entries.append(Entry.parse(through_zstd(zstd.ZSTD_decompress, body[16:16 + packed], size)))
        body = body[16 + packed:]
    return entries


def write_bundle(entries):
    body = b""
    for plain in (entry.pack() for entry in entries):
        packed = through_zstd(zstd.ZSTD_compress, plain, len(plain) + 4096, 1)
        body += struct.pack("<QQ", len(plain), len(packed)) + packed
    return struct.pack("<8sIQQ", b"TSTKBNDL", 1, len(body), checksum(body)) + body
