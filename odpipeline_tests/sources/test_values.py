import polars as pl
import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.sources.sensors import match_ids
from odpipeline.sources.values import as_ids, as_numbers


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["1.5", " 2 ", "1e3", None], [1.5, 2, 1000, None]),
        (["1,5", "1,234", "\u22122"], [1.5, 1.234, -2]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1 234,5", "1'234", "１２"], [1234.5, 1234, 12]),
        (["(0.5)", "0.25-"], [-0.5, -0.25]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["inf", "nan", "many"], [None, None, None]),
    ],
)
def test_numbers(written, numbers):
    assert as_numbers(pl.Series("x", written)).to_list() == numbers


def test_an_ambiguous_comma_needs_the_setting():
    column = pl.Series("metres", ["1,234", "12"])
    with pytest.raises(PipelineError, match=r"metres.*decimal"):
        as_numbers(column)
    assert as_numbers(column, ",").to_list() == [1.234, 12]
    assert as_numbers(column, ".").to_list() == [1234, 12]
    assert as_numbers(column, below_thousand=True).to_list() == [1.234, 12]


def test_an_ambiguous_point_needs_the_setting():
    column = pl.Series("metres", ["850", "1.234", "2.500", "n/a"])
    with pytest.raises(PipelineError, match=r"metres.*decimal"):
        as_numbers(column)
    assert as_numbers(column, ",").to_list() == [850, 1234, 2500, None]
    assert as_numbers(column, ".").to_list() == [850, 1.234, 2.5, None]
    assert as_numbers(pl.Series(["850", "1.234", "0.5"])).to_list() == [850, 1.234, 0.5]


def test_ids_stay_text():
    assert as_ids(pl.Series(["007", " NA ", "null", "1e3", "", None])).to_list() == [
        "007",
        "NA",
        "null",
        "1e3",
        None,
        None,
    ]
    assert as_ids(pl.Series(["Gra\u0300cia\u00a0Nord\0"])).to_list() == ["Gr\u00e0cia Nord"]
    assert as_ids(pl.Series([40.0, float("nan")])).to_list() == ["40", None]


def test_a_loose_id_finds_its_sensor_only_if_there_is_one():
    assert match_ids(["040", "40", "40.0", "a1", "0", "400"], ["40", "A1", "000"]) == {
        "040": "40", "40": "40", "40.0": "40", "a1": "A1", "0": "000"
    }  # fmt: skip
    assert match_ids(["040", "40", "0040"], ["40", "0040"]) == {"40": "40", "0040": "0040"}
