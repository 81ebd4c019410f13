"""The benchmarks stay out of the suite, but their figures rest on these."""

import sys

import pytest

from benchmarks import page
from benchmarks.__main__ import PAGE, SECTIONS
from benchmarks.measuring import Failed, command
from benchmarks.rounds import steady_rounds


def test_peak_memory_is_the_commands_own_and_not_its_callers():
    held = b"x" * 200_000_000
    idle, busy = (command(sys.executable, "-c", f"b'x' * {size}").peak for size in (1, 10**8))
    assert idle < 50e6 < 100e6 < busy < len(held)


def test_failed_command_is_not_timed():
    with pytest.raises(Failed, match="exited 3"):
        command(sys.executable, "-c", "raise SystemExit(3)")


def test_round_of_start_up_is_left_out():
    assert steady_rounds([0, 9, 11, 10, 12, 12.5, 15, 16], participants=2) == [2, 3]


def test_every_section_rewrites_its_own_table_alone(tmp_path):
    (copy := tmp_path / "page.md").write_text(PAGE.read_text())
    for name in SECTIONS:
        page.rewrite(copy, name, f"old {name}")
    before = copy.read_text()
    page.rewrite(copy, "gas", page.table([("a", "b"), (1, 2)]))
    assert copy.read_text() == before.replace("old gas", "| a | b |\n| --- | --- |\n| 1 | 2 |")
