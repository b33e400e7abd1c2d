"""An asyncio service that is slow without being busy, and leaks. docs/guide.md finds out why.

warehouse.py report   also runs a thread that holds the GIL
"""
import asyncio
import sys
import threading
import time

answers: list[bytes] = []


async def ask_supplier() -> bytes:
    await asyncio.sleep(0.08)
    return bytes(200_000)


async def restock() -> None:
    answer = await ask_supplier()
    answers.append(answer)


async def look_up() -> int:
    await asyncio.sleep(0.01)
    return len([[shelf] for shelf in range(2000)])


async def client(until: float) -> None:
    while time.monotonic() < until:
        await look_up()
        await restock()


def write_report(until: float) -> None:
    while time.monotonic() < until:
        sum(range(3_000_000))


async def main() -> None:
    until = time.monotonic() + 2
    if "report" in sys.argv:
        threading.Thread(target=write_report, args=[until]).start()
    await asyncio.gather(*(client(until) for _ in range(10)))


asyncio.run(main())
