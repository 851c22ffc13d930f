import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.loading import known_keys, load_settings
from odpipeline.settings.reference import reference
from odpipeline_tests.support import CHECKOUT


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        (
            "[transitions]\nmax_minuts = 5",
            "unknown key transitions.max_minuts; the nearest known one is transitions.max_minutes",
        ),
        ("[discovry]", "the nearest known one is discovery"),
        ("engine = 'reference'", "unknown key source.engine; the nearest known one is engine"),
        (
            "[variables.rain]\npath = 'w'\nkey = 'time'\nvalues = ['r']\nkye = 1",
            "nearest known one is variables.rain.key",
        ),
        ("[enrichment]\ncandidates = ['duratoin']", "the nearest is 'duration'"),
        ("[enrichment]\ncandidates = ['hour', 'hour']", "twice"),
        ("[variables.'../x']\npath = 'w'\nkey = 'time'\nvalues = ['r']", "ASCII letters"),
        ("[tensor]\nslot_minutes = 20", "tensor.slot_minutes: Input should be 15, 30 or 60"),
        ("[discovery]\nmin_cluster_size = 1", "discovery.min_cluster_size"),
        ("columns = { mac = 'device' }", "unknown key 'mac'"),
        ("timezone = 'Madrid'", "not a time zone"),
        ("[routes]\nmode = 'cycling'", "either path"),
        ("[sensors]", "sensors.path is required"),
        ("path = 'twice'", "not valid UTF-8 TOML"),
    ],
)
def test_mistakes_are_named(city, rest, words):
    with pytest.raises(PipelineError) as refused:
        load_settings(city.configure(rest=rest).root / "odpipeline.toml")
    assert words in str(refused.value) and "odpipeline.toml" in str(refused.value)


def test_overrides_are_laid_over_the_file(city):
    path = city.configure(rest="[discovery]\nmin_samples = 5\nmin_cluster_size = 50").root / "odpipeline.toml"
    discovery = load_settings(path, {"discovery": {"min_samples": [8, 9]}}).discovery
    assert (discovery.min_samples, discovery.min_cluster_size) == ([8, 9], [50])


def test_the_page_is_current_and_describes_every_setting():
    page = (CHECKOUT / "docs/settings.md").read_text()
    assert page == reference(), "run `make docs`"
    assert "| None" not in page
    assert [key for key in known_keys() if f"`{key[-1]}`" not in page and f"[{'.'.join(key)}" not in page] == []
