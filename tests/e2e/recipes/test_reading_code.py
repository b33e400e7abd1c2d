"""Cached reads and instruction_length(), on data and code whose values the test knows."""
import pathlib

import pytest

from harness import needs_root, record, run, running, script_names, truestack

PROGRAM = r"""
#include <sys/mman.h>
short *numbers;     // a page between two that cannot be read
unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8, 0x06};
volatile int sink;
__attribute__((noinline)) void burn(void) { for (;;) sink++; }
int main(void) {
    numbers = (short *)mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                            -1, 0) + 2048;
    munmap(numbers - 2048, 4096);
    munmap(numbers + 2048, 4096);
    for (int i = 0; i < 2048; i++)
        numbers[i] = -i;
    ((unsigned char *)numbers)[4095] = 0xc3;
    burn();
}
"""


def build(recipe):
    pathlib.Path("p.c").write_text(PROGRAM)
    run("gcc", "-g", "-O1", "p.c", "-o", "p")
    pathlib.Path("p.recipe").write_text(f"runtime p {{ {recipe} }}")


def names(engine, recipe):
    build(recipe)
    with running("./p") as target:
        stacks = record("--engine", engine, "--recipe", "p.recipe", "-d", 0.3, "-p",
                        target.pid).stacks
    return set(map(script_names, stacks)) - {()}


@pytest.mark.parametrize("engine", [pytest.param("bpf", marks=needs_root), "ptrace"])
def test_reads_are_right_up_to_the_ends_of_a_mapping(engine):
    assert names(engine, """frames burn {
        wrong = 0;
        for (i = 0; i < 2046; i++) {
            unaligned = (u16 *)((char *)numbers + 2 * i + 1);
            wrong += numbers[i] != -i || numbers[2046 - i] != i - 2046 ||
                     *unaligned != ((u16)-i >> 8 | (u16)(-1 - i << 8));
        }
        yield(name: concat(wrong, " ", readable(numbers[2048]), readable(numbers[-1]),
                           readable(*(int *)(numbers + 2047)), " ", numbers[5]));
    }""") == {("0 000 -5",)}


def test_instruction_length():
    assert names("ptrace", """function lengths() {
        yield(name: concat(instruction_length(code), " ", instruction_length(code + 1), " ",
                           instruction_length(code + 4), " ", instruction_length(code + 14) ?? 0,
                           " ", instruction_length((char *)numbers + 4095)));
    }
    frames burn { yield(name: "unknown", later: lengths()); }""") == {("1 3 10 0 1",)}


def test_misuse_is_explained():
    build("frames burn { yield(name: instruction_length($pc)); }")
    assert "later:" in truestack("recipe", "check", "p.recipe", "-x", "p", status=1).stderr
