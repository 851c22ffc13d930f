import json
from datetime import UTC, datetime

import polars as pl
import pytest

from odpipeline.cli.collecting import why_unusable
from odpipeline.settings.inputs import Source
from odpipeline.sources.opening import Opened
from odpipeline.sources.parsing import source_fields
from odpipeline.sources.reading import read_batches
from odpipeline_tests.support import SHARED_DATA, needs_real_data

FORMS = ["example.json", "example.jsonld", "example-normalized.json", "example-normalized.jsonld"]
RECEIVED, OWN = "2025-05-13T10:30:00.123456789Z", "2025-05-13T10:00:00Z"


def read(path, preset=None, **columns):
    source = Source(path=path.name, preset=preset, columns=columns)
    return (
        pl.concat(read_batches(Opened(path.name, path), source_fields(source), preset))
        .select("device", "sensor", "time")
        .rows()
    )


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
    assert "where the chirpstack preset looks" in city.configure('preset = "chirpstack"').refusal("detections")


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


def test_mongodbs_wrapped_values_beside_plain_ones(raw):
    times = [{"$date": "2025-05-13T12:00:00+0200"}, {"$date": {"$numberLong": "1747130400000"}}, 1747130400]
    lines = "\n".join(json.dumps({"device": "d", "sensor": "s", "time": time}) for time in times)
    assert raw.given({"a.jsonl": lines}).rows("time") == [("05-13 10:00:00",)] * 3


@pytest.mark.parametrize(
    "layout",
    [
        '{"data":[@\n,@\n]}',
        '{"data":[\n@,\n@\n]}',
        "[@\n,@]",
        "[\n@,\n@\n]\n",
        "@\r@\r",
        '{"id":\n@\n@',
        '@\n@\n{"id":',
    ],
)
def test_a_document_is_told_from_json_lines(raw, layout):
    entity = json.dumps({"id": "s", "anonymizedId": "d", "date": 1747130400})
    assert raw.given({"a.json": layout.replace("@", entity)}, 'preset = "fiware"').rows("sensor") == [("s",)] * 2


def test_orion_ld_wraps_its_notifications(city):
    entity = {"id": "gate", "anonymizedId": {"type": "Property", "value": "a", "observedAt": OWN}}
    wrapped = {"metadata": {"Content-Type": "application/json"}, "body": {"type": "Notification", "data": [entity] * 2}}
    assert read(lines(city, wrapped), "fiware") == [("a", "gate", OWN)] * 2


@pytest.mark.parametrize("unset", [0, 86_400, "", "1970-01-01T00:02:00Z"])
def test_a_clock_that_was_never_set_gives_way_to_the_networks(city, unset):
    message = things_stack({"devices": [{"id": "a", "time": unset}], "time": unset})
    assert read(lines(city, message), "things-stack") == [("a", "corner-1", RECEIVED)]


def test_a_file_of_quiet_messages_does_not_stop_the_month(raw):
    files = {
        name: json.dumps(things_stack(payload)) + "\n"
        for name, payload in {"a.jsonl": {"macs": ["a"]}, "b.jsonl": {"battery": 3.6}, "c.jsonl": {"macs": []}}.items()
    }
    assert raw.given(files, 'preset = "things-stack"').rows("sensor") == [("corner-1",)]
    assert raw.contents().rows == 1


def test_smart_spot_blocks_in_every_form(raw):
    def seen(random, **more):
        return {"r_cfe_visitorId": "v", "r_cfe_random": random, "r_cfe_timeinstant": 1747130400} | more

    def spot(name, **attributes):
        return {"id": name, "type": "CrowdFlowEvent"} | attributes

    late = "2025-05-13T11:00:00Z"
    messages = [
        spot("list", cfeBlock={"type": "Property", "value": [seen(0), seen(2)]}),
        spot("object", r_cfe_block={"type": "Property", "value": seen(1)}),
        spot("text", r_cfe_block={"type": "Text", "value": json.dumps([seen("0")])}),
        {"data": [spot("bare", cfeBlock=seen(0))]},
        spot("timeless", cfeBlock={"value": [seen(0, r_cfe_timeinstant=None)], "observedAt": late}),
        spot("old", visitorId={"value": "v"}, random={"value": 3}, TimeInstant={"value": late}),
        spot("empty", cfeBlock={"value": []}),
        spot("cut", cfeBlock={"value": '[{"r_cfe_visitorId": "v'}, TimeInstant=late),
    ]
    raw.given({"a.jsonl": "".join(json.dumps(message) + "\n" for message in messages)}, 'preset = "smart-spot"')
    own, entitys = "05-13 10:00:00", "05-13 11:00:00"
    assert raw.rows("sensor", "time", "randomised") == [
        ("list", own, False),
        ("list", own, True),
        ("object", own, True),
        ("text", own, False),
        ("bare", own, False),
        ("timeless", entitys, False),
        ("old", entitys, True),
    ]
    assert raw.contents().unreadable_lines == [(8, "it is not valid JSON")]


@pytest.mark.parametrize("shape", ["array", "notification", "list of devices"])
def test_one_large_document(raw, shape):
    """Copying the document for each of its rows would take tens of gigabytes."""
    entities = [{"id": "gate", "anonymizedId": f"d{number}", "date": OWN} for number in range(60_000)]
    document, source = {
        "array": (entities, 'preset = "fiware"'),
        "notification": ({"data": entities}, 'preset = "fiware"'),
        "list of devices": ({"sensor": "gate", "time": OWN, "device": [one["anonymizedId"] for one in entities]}, ""),
    }[shape]
    assert len(set(raw.given({"a.json": json.dumps(document)}, source).rows("device"))) == 60_000
