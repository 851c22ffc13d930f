"""Turns each message into one line: its payload if that is usable, or else a record of why it was set aside."""

import base64
import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple, NoReturn

from odpipeline.feedback.errors import PipelineError

# For each payload, None or the reason to set it aside. A batch costs hardly more to judge than one message.
Accept = Callable[[list[bytes]], list[str | None]]

_LARGEST_PAYLOAD_BYTES = 1_000_000
_STRING_OR_UNSPACED = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^" \t\r\n]++')


class Line(NamedTuple):
    text: bytes
    usable: bool


def as_lines(messages: list[tuple[str, bytes]], accept: Accept) -> list[Line]:
    """A line for each (topic, payload)."""
    lines = [_as_json(*message) for message in messages]
    candidates = [position for position, line in enumerate(lines) if line.usable]
    for position, reason in zip(candidates, _reasons([lines[at].text for at in candidates], accept), strict=True):
        if reason is not None:
            lines[position] = _set_aside(*messages[position], reason)
    return lines


def _as_json(topic: str, payload: bytes) -> Line:
    if len(payload) > _LARGEST_PAYLOAD_BYTES:
        return _set_aside(topic, payload, f"larger than {_LARGEST_PAYLOAD_BYTES:,} bytes")
    try:
        return Line(_compact(payload), usable=True)
    except ValueError, RecursionError:
        return _set_aside(topic, payload, "not JSON in UTF-8")


def _reasons(payloads: list[bytes], accept: Accept) -> list[str | None]:
    try:
        return accept(payloads) if payloads else []
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        # Left unacknowledged, one message of an unforeseen shape would come back and stop every restart.
        if len(payloads) > 1:
            return [reason for payload in payloads for reason in _reasons([payload], accept)]
        return [str(error) if isinstance(error, PipelineError) else f"unexpected shape ({type(error).__name__})"]


def _compact(payload: bytes) -> bytes:
    """Removes only the space between tokens. Writing the parsed value back would round long numbers."""
    text = payload.decode("utf-8-sig")
    value = json.loads(text, parse_constant=_refuse)
    if "\\ud" in text.lower():
        # Python lets half of a surrogate pair through, and stricter readers do not. Encoding it raises.
        json.dumps(value, ensure_ascii=False).encode()
    return "".join(_STRING_OR_UNSPACED.findall(text)).encode()


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _set_aside(topic: str, payload: bytes, reason: str) -> Line:
    record = {"received_at": datetime.now(UTC).isoformat(timespec="seconds"), "topic": topic, "reason": reason}
    try:
        record["payload"] = payload.decode()
    except UnicodeDecodeError:
        record["payload_base64"] = base64.b64encode(payload).decode()
    return Line(json.dumps(record).encode(), usable=False)
