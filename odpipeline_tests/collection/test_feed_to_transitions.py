"""`odpipeline collect`, then the pipeline."""

import json
import signal

import pytest

pytest.importorskip("paho.mqtt", reason="the mqtt extra is not installed")


def uplink(sensor, device, minute):
    event = {"deviceInfo": {"devEui": sensor}, "time": f"2025-05-13T10:{minute:02}:00Z", "object": {"macs": [device]}}
    return json.dumps(event)


def test_nothing_is_lost_or_counted_twice_across_a_kill_and_a_broker_restart(city, broker, wait_until):
    feed = f'[collect]\nhost = "127.0.0.1"\nport = {broker.port}\ntopics = ["sensors/#"]\nca_file = "{broker.ca_file}"'
    city.configure('preset = "chirpstack"', feed)
    landing = city.root / "data/raw/collected"
    departures, arrivals = (
        [uplink(sensor, f"d{n}", minute) for n in range(300)] for sensor, minute in (("A", 0), ("B", 9))
    )

    def written():
        return {
            line
            for path in [*landing.glob("*.jsonl"), *landing.glob("_open/*.part")]
            for line in path.read_text().splitlines()
        }

    with city.start("collect") as first:
        assert any("Collecting" in line for line in first.stdout)
        broker.publish([*departures, "not JSON", '{"count": 5}'])
        first.kill()
    broker.publish(departures[:50] + arrivals)
    broker.stop()
    broker.start()
    with city.start("collect") as second:
        try:
            wait_until(lambda: len(written()) == 600)
        finally:
            second.send_signal(signal.SIGTERM)
            output = second.communicate(timeout=60)[0]
    assert second.returncode == 0 and "d299" not in output and broker.password not in output

    city.compute("transitions")
    assert city.sql("SELECT origin, destination, duration_s, count(*) FROM transitions GROUP BY ALL") == [
        ("A", "B", 540, 300)
    ]
    assert set(city.dropped()) == {"repeated"}
    set_aside = [
        json.loads(line) for path in landing.glob("_set_aside/*.jsonl") for line in path.read_text().splitlines()
    ]
    assert {record["payload"] for record in set_aside} == {"not JSON", '{"count": 5}'}


def test_a_folder_that_no_run_would_read_is_refused(city):
    city.configure(rest='[collect]\nhost = "127.0.0.1"\ntopics = ["#"]', path="data/raw/*.csv")
    assert "no run would read them" in city.cli("collect").output
