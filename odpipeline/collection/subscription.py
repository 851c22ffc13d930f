"""A persistent QoS 1 subscription, driven from the caller's thread, that acknowledges only when told to."""

import os
import socket
import ssl
import time
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log

_USERNAME, _PASSWORD = "ODPIPELINE_MQTT_USERNAME", "ODPIPELINE_MQTT_PASSWORD"
_KEEPALIVE_S = 30
_ANSWER_WITHIN_S = 10.0
_POLL_S = 0.2
_MOST_MESSAGES_IN_BATCH = 1_000
_MOST_BYTES_IN_BATCH = 16 * 2**20


class Subscription:
    def __init__(
        self, host: str, port: int, topics: list[str], client_id: str, tls: bool, ca_file: Path | None
    ) -> None:
        if not (host and client_id and topics and 0 < port < 65536):
            raise PipelineError("[collect] needs a host, a port from 1 to 65535, a client_id and at least one topic.")
        self._host, self._port, self._topics = host, port, topics
        self._broker = f"The broker at {host}:{port}"
        self._client = _make_client(client_id, tls, ca_file)
        self._inbox: list[MQTTMessage] = []
        self._answers: list[tuple[ConnectFlags, ReasonCode]] = []
        self._grants: list[ReasonCode] = []
        self._client.on_message = lambda _client, _data, message: self._inbox.append(message)
        self._client.on_connect = lambda _client, _data, flags, code, _more: self._answers.append((flags, code))
        self._client.on_subscribe = lambda _client, _data, _id, codes, _more: self._grants.extend(codes)
        self.connected = False

    def connect(self) -> bool:
        """Connects and subscribes, or raises PipelineError. Returns whether the broker still had the session."""
        self._inbox.clear()  # message numbers mean nothing on a new connection
        self._answers.clear()
        self._grants.clear()
        self._open_socket()
        self._wait_for(self._answers, "connection")
        flags, code = self._answers[0]
        if code.is_failure:
            raise PipelineError(
                f"{self._broker} refused the connection: {code}. Check {_USERNAME}, {_PASSWORD} and client_id."
            )
        self._subscribe()
        self.connected = True
        return flags.session_present

    def receive(self) -> list[MQTTMessage]:
        """Waits briefly for a message, and returns it with all that are already behind it."""
        seen = size = 0
        while self.connected and len(self._inbox) < _MOST_MESSAGES_IN_BATCH and size < _MOST_BYTES_IN_BATCH:
            self.connected = not self._client.loop(0 if self._inbox else _POLL_S)
            if len(self._inbox) == seen:
                break
            seen, size = len(self._inbox), size + len(self._inbox[-1].payload)
        batch, self._inbox = self._inbox, []
        return batch

    def acknowledge(self, messages: list[MQTTMessage]) -> None:
        """On a broken connection this does nothing, and the broker sends the messages again."""
        for message in messages:
            self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        self._client.disconnect()

    def _open_socket(self) -> None:
        try:
            self._client.connect(self._host, self._port, _KEEPALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise PipelineError(
                f"{self._broker} has a certificate that cannot be trusted: {error.verify_message}. "
                "Check host, and set ca_file if a private authority signed it."
            ) from error
        except (OSError, UnicodeError) as error:
            raise PipelineError(f"{self._broker} cannot be reached: {error}. Check host, port and tls.") from error
        if isinstance(connection := self._client.socket(), socket.socket):
            # Acknowledgements are tiny, and the broker sends no more until it has them.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _subscribe(self) -> None:
        try:
            self._client.subscribe([(topic, 1) for topic in self._topics])
        except ValueError as error:
            raise PipelineError(f"[collect] topics {self._topics} are not all valid MQTT topic filters.") from error
        self._wait_for(self._grants, "subscription")
        for topic, grant in zip(self._topics, self._grants, strict=False):
            if grant.is_failure:
                raise PipelineError(f"{self._broker} refused the subscription to {topic!r}. Check the user's rights.")
            if grant.value == 0:
                log.warning(
                    "%s gives %r only QoS 0: messages are lost while the collector is down.", self._broker, topic
                )

    def _wait_for(self, answers: list[Any], request: str) -> None:
        deadline = time.monotonic() + _ANSWER_WITHIN_S
        while not answers:
            backlog = len(self._inbox)
            broken = self._client.loop(_POLL_S)
            if len(self._inbox) > backlog:  # the session's queued messages come ahead of the answer
                deadline = time.monotonic() + _ANSWER_WITHIN_S
            if not answers and (broken or time.monotonic() > deadline):
                raise PipelineError(f"{self._broker} did not answer the {request} request. Check port and tls.")


def _make_client(client_id: str, tls: bool, ca_file: Path | None) -> Client:
    client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False, manual_ack=True)
    username, password = os.environ.get(_USERNAME), os.environ.get(_PASSWORD)
    if password and not username:
        raise PipelineError(f"{_PASSWORD} is set, so {_USERNAME} must be too.")
    if username:
        client.username_pw_set(username, password)
    if tls:
        try:
            client.tls_set_context(ssl.create_default_context(cafile=ca_file))
        except OSError as error:
            raise PipelineError(f"Cannot read ca_file {ca_file} as PEM certificates: {error.strerror}.") from error
    elif ca_file is not None:
        raise PipelineError("[collect] has a ca_file but tls = false. Remove one of them.")
    elif password:
        log.warning("tls is false, so the password and the messages travel unencrypted.")
    return client
