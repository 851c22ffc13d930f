import os
import shutil
import subprocess
import sys
from pathlib import Path

import odpipeline
from odpipeline.clustering import workers

SCRIPT = """
import numpy as np
from odpipeline.clustering.distinct import distinct_rows
print(sorted(distinct_rows(np.array([[1.0], [2.0], [1.0]]), None).weights.tolist()))
"""


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    # A file in the place of each cache folder stops root too, which permissions would not.
    package = shutil.copytree(
        Path(odpipeline.__file__).parent, tmp_path / "odpipeline", ignore=shutil.ignore_patterns("__pycache__")
    )
    for blocked in (tmp_path / "home", *(folder / "__pycache__" for folder in package.glob("*/"))):
        blocked.touch()
    environment = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]}
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "[1, 2]\n", done.stderr
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1


def test_threads_keep_to_the_containers_limit(monkeypatch):
    monkeypatch.setattr(workers.numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(workers, "usable_cpus", lambda: 3)
    assert workers.thread_count() == 3
    monkeypatch.setattr(workers.numba.config, "NUMBA_NUM_THREADS", 2)
    assert workers.thread_count() == 2
