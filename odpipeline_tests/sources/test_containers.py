"""Zip archives, object stores, and files that are large in one way or another."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import fsspec
import polars as pl
import pytest
import s3fs
from moto.server import ThreadedMotoServer

from odpipeline.sources import finding, opening, raw_index

MAY, JUNE = (f"device,sensor,time\nd,{month},2025-0{month}-13 10:00\n" for month in (5, 6))


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_parquet(text):
    pl.read_csv(text.encode()).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def parsed(monkeypatch):
    """The names of the tables that have been parsed."""
    names, stage_table = [], raw_index.stage_table
    monkeypatch.setattr(
        raw_index, "stage_table", lambda table, *rest: names.append(table.name) or stage_table(table, *rest)
    )
    return names


@pytest.mark.parametrize(
    "members",
    [
        {"y/may.csv": MAY, "y/june.csv": JUNE, "__MACOSX/y/._may.csv": "\0", "y/.hidden.csv": "x", "README.txt": "x"},
        {"may.zip": zipped({"a.parquet": as_parquet(MAY)}), "june.csv.gz": gzip.compress(JUNE.encode())},
        {"y\\may.csv": MAY, "june.csv": JUNE, "__MACOSX\\._may.csv": "\0", "stations.csv": "id,name\n1,North\n"},
        {"may.txt": MAY, "june.txt": JUNE, "readme.txt": "x"},
    ],
)
def test_an_archive_is_read_like_a_folder(raw, members):
    raw.given({"2025.ZIP": zipped(members)})
    assert (raw.rows("sensor"), raw.rows("sensor", month="2025-06")) == ([("5",)], [("6",)])


def test_a_month_reads_only_its_own_members_and_a_new_member_changes_no_other(raw, parsed):
    raw.given({"all.zip": zipped({"may.csv": MAY})}).months()
    assert raw.given({"all.zip": zipped({"may.csv": MAY, "june.csv": JUNE})}).months() == ["2025-05", "2025-06"]
    raw.rows("sensor")
    assert parsed == [f"data/raw/all.zip/{name}.csv" for name in ("may", "june", "may")]
    with raw.workspace() as workspace:
        assert workspace.raw_index.present([*parsed, "data/raw/all.zip/july.csv"]) == set(parsed)


def test_the_path_can_choose_among_an_archives_members(raw):
    files = {"a.zip": zipped({"x/trips.csv": MAY, "x/stations.csv": "id,opened\n1,2025-05-01\n"})}
    assert "a.zip/x/stations.csv: there is no column" in raw.given(files).refusal()
    assert raw.given(files, path="data/raw/*.zip/trips*").rows("sensor") == [("5",)]


@pytest.mark.parametrize(
    ("suffix", "module"), [("txt.gz", gzip), ("csv.bz2", bz2), ("CSV.XZ", lzma), ("csv.zst", zstd)]
)
def test_compressed_files_in_a_folder(raw, suffix, module):
    packed = module.compress(MAY.encode())
    assert raw.given({f"a.{suffix}": packed}).rows("sensor") == [("5",)]
    for damaged in (packed[:-5], b"not compressed at all"):
        assert "damaged or cut short" in raw.given({f"a.{suffix}": damaged}).refusal()


def test_a_folder_without_tables_names_what_it_has(raw):
    assert 'path = "data/raw/**/*.dat"' in raw.given({"may.dat": MAY}).refusal()
    assert raw.given({}, path="data/raw/**/*.dat").rows("sensor") == [("5",)]


def test_text_that_starts_like_compressed_data(raw):
    assert raw.given({"a.csv": 'sensor,device,time\nx^1,d,2025-05-13\n2, "d",2025-05-13\n'}).rows("sensor") == [
        ("x^1",),
        ("2",),
    ]


def test_a_damaged_archive_is_named(raw):
    whole = zipped({"may.csv": MAY})
    assert "a.zip: the zip archive is damaged" in raw.given({"a.zip": whole[:-30]}).refusal()
    assert "a.zip/may.csv: the" in raw.given({"a.zip": whole[:45] + b"\0\0\0\0" + whole[49:]}).refusal()
    assert raw.given({"a.zip": whole}).rows("sensor") == [("5",)]


def test_blank_lines_cannot_make_a_block_large(city):
    path = city.write("a.csv.gz", gzip.compress(b"\n" * 3_000_000 + MAY.encode()))
    blocks = list(opening.blocks(opening.text_pieces(opening.Opened(path.name, path), "utf-8"), "utf-8"))
    assert max(block.lines for block in blocks) <= 500_000
    assert blocks[-1].first_line + blocks[-1].lines - 1 == 3_000_002


def test_rows_keep_their_lines_among_many_blank_ones(raw):
    text = "\n" * 1_000_000 + MAY + "\r\n" * 1_000_000 + "d,5,never\n"
    raw.given({"a.csv.gz": gzip.compress(text.encode())})
    assert [line for line, _ in raw.contents().unreadable_lines] == [2_000_003]


def test_patterns_links_and_ignored_folders(city):
    for name in ("a/1.csv", "a/b/2.csv", "a/b/3.txt", "a/_old/4.csv", "a/ours/5.csv", "a/~$6.xlsx"):
        city.write(name, "")
    (city.root / "a/b/loop").symlink_to(city.root / "a")

    def names(pattern):
        return [file.name for file in finding.find_files(city.root, pattern, [city.root / "a/ours"])]

    assert names("a") == names("a/**/*.csv") == ["a/1.csv", "a/b/2.csv"]
    assert (names("a/*"), names("*/b/*.txt"), names("a/_old"), names("none/*")) == (
        ["a/1.csv"], ["a/b/3.txt"], ["a/_old/4.csv"], []
    )  # fmt: skip


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """A bucket on a mock of S3 on loopback. The credentials are dummies, so that none are looked for elsewhere."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    environment = {
        **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy"),
        **dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"], endpoint),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], str(tmp_path / "none")),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"})
    store = s3fs.S3FileSystem()
    store.mkdir("city")
    yield store
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def test_an_object_store_is_read_and_unchanged_files_are_not_downloaded(raw, bucket, monkeypatch):
    bucket.pipe({"city/raw/may.csv": MAY.encode(), "city/raw/b/june.zip": zipped({"june.csv": JUNE})})
    bucket.pipe({"city/raw/_tmp/x.csv": b"x", "city/raw2/x.csv": b"x", "city/s.csv": b"sensor,lat,lon\n5,51.5,0.1\n"})
    downloads, tables_in = [], raw_index.tables_in
    monkeypatch.setattr(
        raw_index, "tables_in", lambda file, *rest: downloads.append(file.name) or tables_in(file, *rest)
    )
    assert raw.given({}, path="s3://city/raw").months() == raw.months() == ["2025-05", "2025-06"]
    assert sorted(downloads) == ["s3://city/raw/b/june.zip", "s3://city/raw/may.csv"]

    downloads.clear()
    bucket.pipe("city/raw/may.csv", MAY.replace("d,5", "d,7").encode())
    assert raw.rows("sensor") == [("7",)] and downloads == ["s3://city/raw/may.csv"]
    assert raw.given({}, path="s3://city/raw/**/*.zip").months() == ["2025-06"]
    assert raw.given({}, path="s3://city/raw/may.csv").months() == ["2025-05"]
    assert "s3://elsewhere/raw" in raw.given({}, path="s3://elsewhere/raw").refusal()

    bucket.pipe("city/raw/may.csv", MAY.encode())
    city = raw.given({}, path="s3://city/raw", rest='[sensors]\npath = "s3://city/s.csv"').city
    assert city.compute("detections") and city.sql("SELECT sensor FROM detections") == [("5",)]
    downloads.clear()
    assert city.compute("detections") == [] == downloads
    assert not list(city.root.rglob("download"))
