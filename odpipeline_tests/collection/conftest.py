"""A private Mosquitto on loopback, with TLS, a password and persistence."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
USERNAME, PASSWORD = "city", "correct-horse-battery"


def _wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail("gave up waiting")
        time.sleep(0.01)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Broker:
    password = PASSWORD

    def __init__(self, folder):
        self.port, self.ca_file = _free_port(), folder / "certificate.pem"
        self._folder = folder
        certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
        certify += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
        for command in (certify, f"mosquitto_passwd -c -b passwords {USERNAME} {PASSWORD}"):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        # Started by root, Mosquitto would become a user who cannot read this folder.
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence true\nmax_queued_messages 0\nset_tcp_nodelay true\n"
            f"password_file passwords\nlistener {self.port} 127.0.0.1\ncertfile certificate.pem\nkeyfile key.pem\n"
        )

    def start(self):
        self._process = subprocess.Popen(
            [MOSQUITTO, "-c", "mosquitto.conf"], cwd=self._folder, stderr=subprocess.DEVNULL
        )
        _wait_until(self._listening)

    def stop(self):
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:  # Mosquitto now and then outlives the signal.
            self._process.kill()
            self._process.wait()

    def forget(self):
        self.stop()
        (self._folder / "mosquitto.db").unlink()
        self.start()

    def publish(self, payloads, qos=1):
        from paho.mqtt.publish import multiple

        multiple(
            [("sensors/1", payload, qos) for payload in payloads],
            "127.0.0.1",
            self.port,
            auth={"username": USERNAME, "password": PASSWORD},
            tls={"ca_certs": str(self.ca_file)},
        )

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def wait_until():
    return _wait_until


@pytest.fixture
def broker(tmp_path_factory, monkeypatch):
    if MOSQUITTO is None:
        pytest.skip("mosquitto is not on PATH or in /usr/sbin")
    monkeypatch.setenv("ODPIPELINE_MQTT_USERNAME", USERNAME)
    monkeypatch.setenv("ODPIPELINE_MQTT_PASSWORD", PASSWORD)
    running = Broker(tmp_path_factory.mktemp("broker"))
    running.start()
    yield running
    running.stop()
