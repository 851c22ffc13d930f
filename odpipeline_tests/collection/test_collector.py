import json
import signal
import socket
import subprocess
import sys
import threading

import pytest

from odpipeline.collection import collector
from odpipeline.feedback.errors import PipelineError

pytest.importorskip("paho.mqtt", reason="the mqtt extra is not installed")

# Takes a millisecond over each message, so that a fault lands in mid-stream.
PROGRAM = """
import logging, pathlib, resource, sys, time
from odpipeline.collection.collector import collect

def accept(payload):
    time.sleep(0.001)
    return None if b"device" in payload else "no device in " + payload.decode()

folder, port, ca_file, largest_file = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(largest_file),) * 2)
logging.basicConfig(level=logging.DEBUG)
collect(folder=pathlib.Path(folder), host="127.0.0.1", port=int(port), topics=["sensors/#"], client_id="test",
        tls=True, ca_file=pathlib.Path(ca_file), accept=lambda payloads: list(map(accept, payloads)))
"""


def detections(first, last):
    return [b'{"device":"secret-%d"}' % number for number in range(first, last)]


def lines(folder, pattern="*.jsonl"):
    return [line for path in folder.glob(pattern) for line in path.read_bytes().splitlines()]


def written(folder):
    return set(lines(folder) + lines(folder, "_open/*.part"))


def collect_once(folder, port, **changes):
    """Connects, subscribes and stops."""
    stop = threading.Event()
    stop.set()
    settings = {"host": "127.0.0.1", "topics": ["sensors/#"], "client_id": "test", "tls": True, "ca_file": None}
    collector.collect(
        folder=folder, port=port, accept=lambda payloads: [None] * len(payloads), stop=stop, **settings | changes
    )


@pytest.fixture
def start(broker, tmp_path):
    """Starts a collector in its own process, and returns once it has subscribed."""
    processes = []

    def run(largest_file=2**30):
        arguments = map(str, (tmp_path, broker.port, broker.ca_file, largest_file))
        process = subprocess.Popen([sys.executable, "-c", PROGRAM, *arguments], stderr=subprocess.PIPE, text=True)
        processes.append(process)
        assert any("Collecting" in line for line in process.stderr)
        return process

    yield run
    for process in processes:
        process.kill()
        process.wait()


def finish(process, how=signal.SIGTERM):
    process.send_signal(how)
    logs = process.communicate(timeout=60)[1]
    assert process.returncode == 0, logs
    return logs


def test_kills_and_a_broker_restart_lose_nothing(broker, start, tmp_path, wait_until):
    collect_once(tmp_path, broker.port, ca_file=broker.ca_file)
    broker.publish(detections(0, 1500))
    for target in (100, 250, 400):
        process = start()
        wait_until(lambda target=target: len(written(tmp_path)) >= target)
        process.kill()
        process.wait()
    closed = {path: path.read_bytes() for path in tmp_path.glob("*.jsonl")}
    process = start()
    wait_until(lambda: len(written(tmp_path)) >= 600)
    broker.stop()
    assert any("cannot be reached" in line for line in process.stderr)
    broker.start()
    broker.publish(detections(1500, 1600))
    wait_until(lambda: len(written(tmp_path)) >= 1600)
    assert "Reconnected." in finish(process)
    assert set(lines(tmp_path)) == set(detections(0, 1600))
    assert closed and all(path.read_bytes() == content for path, content in closed.items())


def test_messages_at_qos_0_land_with_one_warning(broker, start, tmp_path, wait_until):
    process = start()
    for count in (3, 6):
        broker.publish(detections(count - 3, count), qos=0)
        wait_until(lambda count=count: len(written(tmp_path)) == count)
    assert finish(process).count("arrive at QoS 0") == 1


def test_a_session_lost_between_two_starts_is_reported(broker, tmp_path, caplog):
    for client_id in ("old", "test", "test"):
        collect_once(tmp_path, broker.port, ca_file=broker.ca_file, client_id=client_id)
    assert "forgotten" not in caplog.text
    broker.forget()
    collect_once(tmp_path, broker.port, ca_file=broker.ca_file)
    assert "forgotten the session" in caplog.text


def test_bad_messages_are_set_aside_and_no_secret_is_logged(broker, start, tmp_path, wait_until):
    process = start()
    bad = [b"secret words", b'{"count":"secret"}', b'{"device":"%s"}' % (b"x" * 1_000_000)]
    broker.publish([*bad, b'{\n  "device": "secret 1"\n}'])
    wait_until(lambda: written(tmp_path))
    logs = finish(process, signal.SIGINT)
    assert lines(tmp_path) == [b'{"device":"secret 1"}']
    assert [json.loads(line)["payload"].encode() for line in lines(tmp_path / "_set_aside")] == bad
    assert "1 landed, 3 set aside" in logs
    assert "secret" not in logs and broker.password not in logs

    # All four were acknowledged, so none comes again.
    process = start()
    broker.publish(detections(0, 1))
    wait_until(lambda: len(written(tmp_path)) == 2)
    assert "1 landed, 0 set aside" in finish(process)


def test_a_write_that_fails_halfway_is_not_acknowledged(broker, start, tmp_path, wait_until):
    process = start(largest_file=2000)
    broker.publish(detections(0, 200))
    assert "Cannot write to" in process.communicate(timeout=60)[1]
    assert set() < set(lines(tmp_path)) < set(detections(0, 200))
    process = start()
    wait_until(lambda: len(written(tmp_path)) >= 200)
    finish(process)
    assert set(lines(tmp_path)) == set(detections(0, 200))


def test_a_second_collector_on_the_folder_is_refused(broker, start, tmp_path):
    start()
    with pytest.raises(PipelineError, match="Another collector"):
        collect_once(tmp_path, broker.port, ca_file=broker.ca_file)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ca_file": None}, "certificate that cannot be trusted"),
        ({"host": "localhost"}, "cannot be trusted: Hostname mismatch"),
        ({"tls": False, "ca_file": None}, "Check port and tls"),
        ({"tls": False}, "ca_file but tls = false"),
        ({"ca_file": "missing.pem"}, "Cannot read ca_file missing.pem"),
        ({"topics": ["sensors/#/up"]}, "valid MQTT topic filters"),
        ({"topics": []}, "at least one topic"),
    ],
)
def test_wrong_settings_are_explained(broker, tmp_path, changes, message):
    with pytest.raises(PipelineError, match=message):
        collect_once(tmp_path, broker.port, **{"ca_file": broker.ca_file} | changes)


def test_a_wrong_password_is_explained_but_not_shown(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("ODPIPELINE_MQTT_PASSWORD", "mistyped")
    with pytest.raises(PipelineError, match="refused the connection: Not authorized") as raised:
        collect_once(tmp_path, broker.port, ca_file=broker.ca_file)
    assert "mistyped" not in str(raised.value)


def test_a_broker_that_is_down_at_the_start_is_an_error(broker, tmp_path):
    broker.stop()
    with pytest.raises(PipelineError, match="cannot be reached"):
        collect_once(tmp_path, broker.port)


def test_a_refused_subscription_names_its_topic(tmp_path):
    """Mosquitto's access lists never refuse, they only withhold, so a scripted broker answers here."""

    def answer(server):
        with server.accept()[0] as client:
            client.recv(1000)
            client.sendall(b"\x20\x02\x00\x00")
            request_number = client.recv(1000)[2:4]
            client.sendall(b"\x90\x04" + request_number + b"\x01\x80")
            client.recv(1000)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        with pytest.raises(PipelineError, match="refused the subscription to 'closed'"):
            collect_once(tmp_path, server.getsockname()[1], tls=False, topics=["open", "closed"])


def test_the_missing_extra_is_named(broker, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "paho", None)
    with pytest.raises(PipelineError, match="the extra mqtt"):
        collect_once(tmp_path, broker.port)
