import os

import psutil
import pytest

from odpipeline.feedback import machine

GIB = 2**30


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": GIB}, (3, GIB)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (64, psutil.virtual_memory().total)),
        (
            "0::/pod/job",
            {"pod/job/cpu.max": "800000 100000", "pod/cpu.max": "50000 100000", "pod/memory.max": GIB},
            (1, GIB),
        ),
        (
            "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a",
            {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": GIB},
            (2, GIB),
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, (64, psutil.virtual_memory().total)),
    ],
)
def test_limits_come_from_the_container(city, monkeypatch, groups, files, expected):
    for name, content in files.items():
        city.write(name, f"{content}\n")
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", city.root)
    monkeypatch.setattr(machine, "_OWN_GROUPS", city.write("own", groups))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (machine.usable_cpus(), machine.usable_memory()) == expected
