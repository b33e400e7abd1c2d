"""Runs each cmocka program of tests/unit, so that one count covers all tests."""
import pytest

from harness import ROOT, SANITIZED, run


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/*/test_*.c")))
def test_unit(name):
    result = run(SANITIZED.parent / "tests" / name, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    if "SKIPPED" in result.stdout + result.stderr:
        pytest.skip(result.stdout + result.stderr)
