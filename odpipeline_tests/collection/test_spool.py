import errno
from types import SimpleNamespace

import pytest

from odpipeline.collection import spool


def closed(folder):
    return [path.read_bytes() for path in sorted(folder.glob("*.jsonl"))]


def test_files_appear_at_the_hour_when_idle_and_when_large(tmp_path, monkeypatch):
    writer = spool.Spool(tmp_path)

    def append_at(second, *lines):
        monkeypatch.setattr(spool, "time", SimpleNamespace(time=lambda: second))
        writer.append(list(lines))
        return closed(tmp_path)

    assert append_at(3500, b"1", b"2") == append_at(3599, b"3") == []
    assert append_at(3600, b"4") == append_at(3899) == [b"1\n2\n3\n"]
    assert append_at(3900)[1:] == [b"4\n"]
    monkeypatch.setattr(spool, "_LARGEST_FILE_BYTES", 5)
    append_at(4000, b"12345")
    assert append_at(4001)[2:] == [b"12345\n"]


@pytest.mark.parametrize(
    ("left", "expected"),
    [(b'[1]\n[2]\n{"dev', [b"[1]\n[2]\n"]), (b"[1]\n\0\0\0]\n[3]\n", [b"[1]\n"]), (b"[1", []), (b"", [])],
)
def test_a_torn_file_is_closed_at_its_last_whole_line(tmp_path, left, expected):
    (tmp_path / "_open").mkdir()
    (tmp_path / "_open/earlier.part").write_bytes(left)
    spool.Spool(tmp_path)
    assert closed(tmp_path) == expected
    assert not any((tmp_path / "_open").iterdir())


def test_lines_that_a_full_disk_did_not_sync_are_not_published(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer = spool.Spool(tmp_path)
    writer.append([b"1"])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(spool.os, "fsync", full)
        writer.append([b"2"])
    writer.close()
    assert b"".join(closed(tmp_path)) == b"1\n"
