import os
import subprocess
import sys

import pytest

from odpipeline_tests.support import CHECKOUT


@pytest.mark.parametrize(("ci", "passes"), [("", True), ("true", False)])
@pytest.mark.parametrize("skip", ["def test_b(): pytest.skip('absent')", "pytest.importorskip('absent')"])
def test_a_skip_fails_only_in_ci(tmp_path, ci, passes, skip):
    (tmp_path / "test_a.py").write_text("def test_a(): assert 1 + 1 == 2")
    (tmp_path / "test_b.py").write_text(f"import pytest\n{skip}")
    command = [sys.executable, "-m", "pytest", "-p", "odpipeline_tests.conftest"]
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (finished.returncode == 0) == passes
    assert ("CI must run every test" in finished.stdout) != passes
