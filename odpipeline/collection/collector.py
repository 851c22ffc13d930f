"""Lands an MQTT feed in a folder. A message is acknowledged only once it is on the disk.

Messages that arrive together are checked together and share one fsync. A batch costs about as much as one message, so
the broker's limit on messages in flight should stay at 20 or more.
"""

import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from odpipeline.collection.messages import Accept, as_lines
from odpipeline.collection.spool import OPEN_FOLDER, Spool, create_folder
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log

if TYPE_CHECKING:
    from odpipeline.collection.subscription import Subscription

SET_ASIDE_FOLDER = "_set_aside"
_FIRST_RETRY_S = 0.5
_LONGEST_RETRY_S = 30.0
_PAUSE_S = 0.1
_SECONDS_BETWEEN_REPORTS = 60.0
_SESSION_LOST = (
    "The broker has forgotten the session, so messages sent while the collector was away are lost. "
    "Make the broker keep sessions across restarts, and for longer than an outage."
)
_NOT_QUEUED = (
    "Messages arrive at QoS 0, so the broker queues none while the collector is away, and those are lost. The Things "
    "Stack, ChirpStack and Orion publish at QoS 0 by default. Set the publisher to QoS 1 if it allows that."
)


def collect(
    *,
    folder: Path,
    host: str,
    port: int,
    topics: list[str],
    client_id: str,
    tls: bool,
    ca_file: Path | None,
    accept: Accept,
    stop: threading.Event | None = None,
) -> None:
    """Runs until `stop` is set or, on the main thread, until SIGTERM or Ctrl-C.

    `accept` is given payloads as compact JSON.
    A broker that fails at the start is an error. One that fails later is retried for ever.
    """
    if find_spec("paho") is None:
        raise PipelineError("Collecting needs paho-mqtt. Install odpipeline with the extra mqtt.")
    from odpipeline.collection.subscription import Subscription

    subscription = Subscription(host, port, topics, client_id, tls, ca_file)
    stop = stop or threading.Event()
    try:
        create_folder(folder / OPEN_FOLDER)
        with (
            _stopped_by_signals(stop),
            FileLock(folder / OPEN_FOLDER / "collector.lock", blocking=False),
            closing(Spool(folder)) as landed,
            closing(Spool(folder / SET_ASIDE_FOLDER)) as set_aside,
            closing(subscription),
        ):
            _connect_first(subscription, folder / OPEN_FOLDER / "session.txt", f"{client_id} at {host}:{port}")
            log.info("Collecting %s from %s:%s into %s", ", ".join(topics), host, port, folder)
            _land(subscription, landed, set_aside, accept, stop)
    except Timeout as error:
        raise PipelineError(f"Another collector is already writing to {folder}.") from error
    except OSError as error:
        raise PipelineError(
            f"Cannot write to {folder}: {error.strerror}. Unwritten messages were not acknowledged, "
            "so the broker will send them again at the next start."
        ) from error


def _connect_first(subscription: Subscription, record: Path, session: str) -> None:
    """`record` names the last start's session, which tells a lost session from a first start."""
    expected = record.exists() and record.read_bytes() == session.encode()
    if not subscription.connect() and expected:
        log.warning(_SESSION_LOST)
    record.write_bytes(session.encode())


def _land(subscription: Subscription, landed: Spool, set_aside: Spool, accept: Accept, stop: threading.Event) -> None:
    counts: Counter[bool] = Counter()
    reported_at, warned_of_qos = time.monotonic(), False
    for _ in _staying_connected(subscription, stop):
        messages = subscription.receive()
        if not warned_of_qos and any(message.qos == 0 for message in messages):
            log.warning(_NOT_QUEUED)
            warned_of_qos = True
        lines = as_lines([(message.topic, bytes(message.payload)) for message in messages], accept)
        # Also with no lines, because that is when an idle file gets closed.
        landed.append([line.text for line in lines if line.usable])
        set_aside.append([line.text for line in lines if not line.usable])
        subscription.acknowledge(messages)
        counts.update(line.usable for line in lines)
        if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
            reported_at = time.monotonic()
            log.info("Messages so far: %d landed, %d set aside", counts[True], counts[False])
    log.info("Stopped. Messages: %d landed, %d set aside", counts[True], counts[False])


def _staying_connected(subscription: Subscription, stop: threading.Event) -> Iterator[None]:
    """Yields until stopped, during outages too, and reconnects in between with growing waits."""
    while not stop.is_set():
        yield
        if subscription.connected:
            continue
        log.warning("Lost the connection to the broker. If this repeats, check that nothing else uses this client_id.")
        wait_s = _FIRST_RETRY_S
        retry_at = time.monotonic() + wait_s
        while not (subscription.connected or stop.is_set()):
            # Not stop.wait(): a signal handler that sets the event while this thread holds its lock would hang.
            time.sleep(_PAUSE_S)
            if time.monotonic() >= retry_at:
                _reconnect(subscription)
                wait_s = min(2 * wait_s, _LONGEST_RETRY_S)
                retry_at = time.monotonic() + wait_s
            yield


def _reconnect(subscription: Subscription) -> None:
    try:
        session_kept = subscription.connect()
    except PipelineError as error:
        subscription.close()
        log.warning("%s Trying again.", error)
        return
    log.info("Reconnected.")
    if not session_kept:
        log.warning(_SESSION_LOST)


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                restore.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield
