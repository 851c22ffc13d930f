import sys

import pytest

from benchmarks.harness import Session, Table, command


def python(name, code, **options):
    return command(name, [sys.executable, "-c", code], **options)


def test_a_comparison_reports_runs_memory_and_results(tmp_path):
    session = Session(tmp_path, repeats=2)
    ours, peer = python("ours", "print(1)"), python("peer", "print(len(b'x' * 2**28))", most_runs=1)
    rows = session.compare("work", ours, [peer], lambda result, base: f"{result.strip()} against {base.strip()}")
    assert [(row[1], row[2], row[-1]) for row in rows] == [
        ("ours", "2", "1 against 1"),
        ("peer", "1", f"{2**28} against 1"),
    ]
    assert session.measure("work", peer).peak_bytes > 2**28
    assert str(Table("Title", rows)).count("\n| ") == 4


def test_contenders_in_turns_alternate_with_the_peer_first_and_last(tmp_path):
    ours, peer = (python(name, f"open('turns', 'a').write('{name}')", folder=tmp_path) for name in "op")
    timings = Session(tmp_path, repeats=2).in_turns("work", ours, peer)
    assert ((tmp_path / "turns").read_text(), [len(one.seconds) for one in timings]) == ("popop", [2, 3])


def test_a_slow_contender_is_stopped_and_marked(tmp_path):
    slow = python("slow", "import time; time.sleep(600)", limit_s=0.1)
    assert Session(tmp_path, 3).measure("work", slow).cells()[:2] == ["stopped", "> 0.100 s"]


def test_a_failing_contender_fails_the_run(tmp_path):
    with pytest.raises(RuntimeError, match="broken failed"):
        Session(tmp_path, 1).measure("work", python("broken", "raise SystemExit(3)"))
