"""A small shop with three problems, which docs/guide.md finds. It serves itself for three seconds.

shop.py fixed   runs it with the slowest endpoint mended
shop.py stuck   makes it hang
"""
import json
import re
import sys
import threading
import time
import zlib

CATALOGUE = [{"id": number, "name": f"article {number * 7919 % 1000}"} for number in range(3000)]
PAGE = json.dumps(CATALOGUE).encode()
stock = threading.Lock()


def list_articles() -> bytes:
    return zlib.compress(PAGE, 1 if "fixed" in sys.argv else 9)


def search() -> int:
    return len(re.findall(rb"article 4\d", PAGE))


def charge_card() -> None:
    time.sleep(600 if "stuck" in sys.argv else 0.001)


def checkout() -> None:
    with stock:
        charge_card()


def serve(until: float) -> None:
    while time.monotonic() < until:
        for endpoint in list_articles, search, checkout:
            endpoint()
        time.sleep(0.04)


def rebuild_index(until: float) -> None:
    while time.monotonic() < until:
        sorted(CATALOGUE, key=json.dumps)


def main() -> None:
    start = time.monotonic()
    for number in range(4):
        threading.Thread(target=serve, args=[start + 3], name=f"worker-{number}").start()
    time.sleep(1.5)
    with stock:
        rebuild_index(start + 2)


main()
