import numpy as np
import pytest

from odpipeline.compute.saved import saved_fits
from odpipeline.feedback.errors import PipelineError


def leave_a_fit(folder):
    with pytest.raises(KeyboardInterrupt), saved_fits(folder, "first") as saved:
        saved["a fit"] = np.arange(1000)
        raise KeyboardInterrupt


def test_fits_outlive_an_interruption_but_not_their_inputs(tmp_path):
    leave_a_fit(tmp_path)
    with pytest.raises(KeyboardInterrupt), saved_fits(tmp_path, "first") as saved:
        assert np.array_equal(saved["a fit"], np.arange(1000))
        raise KeyboardInterrupt
    with saved_fits(tmp_path, "second") as saved:
        assert "a fit" not in saved
        assert not list(tmp_path.rglob("*.npy"))


@pytest.mark.parametrize("length", [0, 500])
def test_a_damaged_fit_is_dropped(tmp_path, length):
    leave_a_fit(tmp_path)
    [path] = tmp_path.rglob("*.npy")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(PipelineError, match="damaged"), saved_fits(tmp_path, "first") as saved:
        saved["a fit"]
    assert not path.exists()
