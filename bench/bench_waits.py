"""What --off-cpu and --wall cost two Python processes that do nothing but switch, on one CPU."""
from measure import PROGRAMS, Result, Word, main, median_pair, printed_number
from sampling import truestack_record


def seconds(*command: Word) -> float:
    return printed_number(r"took ([\d.]+)", *command)


def measure() -> list[Result]:
    results = []
    for option in "--off-cpu", "--wall":
        for depth in 60, 900:
            command: list[Word] = ["taskset", "-c", 1, "/usr/bin/python3",
                                   PROGRAMS / "python" / "relay.py", 150000, depth]
            record = truestack_record(option, rate=99)
            ours, theirs = median_pair([(seconds(*record, *command), seconds(*command))
                                        for _ in range(3)])
            results.append(Result(f"`{option}` on a ping-pong {depth} Python frames deep", "s",
                                  ours, "alone", theirs, at_most=1.3))
    return results


if __name__ == "__main__":
    main(measure)
