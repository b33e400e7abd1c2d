"""The quick part of `make field`."""
import pytest

from harness import needs_root
from measuring import with_truestack
from programs import PROGRAMS


@pytest.mark.slow
@needs_root
@pytest.mark.parametrize("program", [pytest.param(program, id=program.name)
                                     for program in PROGRAMS if program.in_ci])
def test_it_is_whole_and_named(program):
    measured = with_truestack(program)
    assert not measured.faults(program), measured.said
