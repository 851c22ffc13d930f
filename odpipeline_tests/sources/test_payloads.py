import json
from datetime import UTC, datetime

import polars as pl
import pytest

from odpipeline.cli.collecting import why_unusable
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.inputs import Source
from odpipeline.sources.readers import read_batches
from odpipeline.sources.records import source_fields
from odpipeline_tests.support import SHARED_DATA, needs_real_data

FORMS = ["example.json", "example.jsonld", "example-normalized.json", "example-normalized.jsonld"]
RECEIVED, OWN = "2025-05-13T10:30:00.123456789Z", "2025-05-13T10:00:00Z"


def read(path, preset=None, **columns):
    source = Source(path=path.name, preset=preset, columns=columns)
    return pl.concat(read_batches(path, source_fields(source), preset)).select("device", "sensor", "time").rows()


def lines(city, *messages):
    return city.write("data/raw/feed.jsonl", "".join(json.dumps(message) + "\n" for message in messages))


def things_stack(payload, device="corner-1", received=RECEIVED):
    message = {"f_port": 1, "decoded_payload": payload, "received_at": received}
    return {"end_device_ids": {"device_id": device}, "received_at": received, "uplink_message": message}


@needs_real_data
@pytest.mark.parametrize("form", FORMS)
def test_fiware_entities_in_every_form(form, city):
    commuter = SHARED_DATA / "fiware/AnonymousCommuterId" / form
    expected = [("D20220AC3478565F", "Library", "2022-09-05T08:25:35.00Z")]
    assert read(commuter, "fiware") == expected
    entity = json.loads(commuter.read_text())
    assert (
        read(lines(city, {"subscriptionId": "s", "data": [entity, entity]}, [entity], entity), "fiware") == expected * 4
    )
    assert read(commuter, "fiware", sensor="orig")[0][1] == "City hall"

    camera = "anprFlowObserved:LEZ-Noorderlaan" if "normalized" in form else "ANPR1_Noorderlaan"
    assert read(SHARED_DATA / "fiware/AnprFlowObserved" / form, "fiware") == [
        ("1-ABC-123", camera, "2022-09-01T16:30:00Z")
    ]


@needs_real_data
@pytest.mark.parametrize("form", FORMS)
def test_a_feed_of_counts_is_told_that_it_cannot_give_transitions(form, city):
    city.configure('preset = "fiware"', path=SHARED_DATA / "fiware/CrowdFlowObserved" / form)
    assert "counts alone cannot give transitions" in city.refusal("detections")


def test_things_stack_uplinks_prefer_the_sensors_own_time(city):
    path = lines(
        city,
        things_stack({"macs": ["a", "b"]}),
        {"result": things_stack({"devices": ["c"], "time": OWN})},
        things_stack({"devices": [{"mac": "d", "timestamp": 1747130400, "rssi": -70}, {"mac": "e"}]}),
        things_stack({"devices": []}),
    )
    times = [RECEIVED, RECEIVED, OWN, "1747130400", RECEIVED]
    assert read(path, "things-stack") == [
        (device, "corner-1", time) for device, time in zip("abcde", times, strict=True)
    ]


def test_chirpstack_uplinks_with_the_users_own_paths(city):
    event = {"time": RECEIVED, "deviceInfo": {"devEui": "0101", "deviceName": "gate"}, "object": {"ids": ["a"]}}
    assert read(lines(city, event), "chirpstack") == [("a", "0101", RECEIVED)]
    event["object"] = {"scan": {"seen": [{"h": "b"}, {"h": "c"}], "plain": ["d"], "at": OWN}}
    own = {"sensor": "deviceInfo.deviceName", "time": "object.scan.at"}
    path = lines(city, event)
    assert read(path, "chirpstack", device="object.scan.seen[*].h", **own) == [("b", "gate", OWN), ("c", "gate", OWN)]
    assert read(path, None, device="object.scan.plain", **own) == [("d", "gate", OWN)]
    with pytest.raises(PipelineError, match="chirpstack preset looks"):
        read(path, "chirpstack")


def test_uplinks_become_transitions_and_bad_lines_are_located(city):
    first, second = things_stack({"macs": ["a", "b"], "time": OWN}), things_stack({"macs": ["a", "c"]}, "corner-2")
    path = lines(city, first, second, second, {"join_accept": {}})
    path.write_text('ken"}\n' + path.read_text() + '{"end_device_ids": {"dev')
    city.configure('preset = "things-stack"').compute("transitions")
    assert city.sql("SELECT origin, destination, departed_at FROM transitions") == [
        ("corner-1", "corner-2", datetime(2025, 5, 13, 10, tzinfo=UTC))
    ]
    assert city.dropped() == {"repeated": 2, "unreadable": 3}
    assert city.frame("SELECT line FROM unreadable_rows")["line"].to_list() == [1, 5, 6]


def test_the_collector_accepts_what_the_reader_can_use():
    messages = [
        things_stack({"macs": ["a", ""]}),
        things_stack({"macs": []}),
        things_stack({"wifi": 12}),
        things_stack({"macs": ["a"]}, received="never"),
        5,
    ]
    payloads = [json.dumps(message).encode() for message in messages]
    no_device, no_time = (f"its {field} is empty or unreadable" for field in ("device", "time"))
    assert why_unusable(payloads, Source(path="x", preset="things-stack"), "UTC") == [
        None,
        None,
        no_device,
        no_time,
        no_device,
    ]
