"""Parses, compresses and saves log lines for two seconds: script, native and kernel time at once.

The README's picture:
    truestack record -F 499 -- python3 archive.py
    truestack report --focus '^archive' -o archive.svg
"""
import re
import tempfile
import time
import zlib

LINE = re.compile(r"(\S+) (\S+) (\d+)")
LOG = [f"GET /item/{number * 7919 % 1000} {200 + number % 5}" for number in range(2000)]


def parse(line: str) -> str:
    found = LINE.match(line)
    return found[2] if found else ""


def compress(paths: list[str]) -> bytes:
    return zlib.compress("\n".join(paths).encode())


def save(data: bytes) -> None:
    with tempfile.TemporaryFile() as file:
        file.write(data * 400)


def archive() -> None:
    save(compress([parse(line) for line in LOG]))


while time.process_time() < 2:
    archive()
