"""Where known platforms keep the device, the sensor and the time. The first path that has a value is used."""

import re
from itertools import product

from odpipeline.settings.inputs import Preset

# No LoRaWAN standard names a scan's fields. These are our own, for the user's payload decoder to produce.
_LIST_NAMES = ("devices", "macs", "ids")
_TIME_NAMES = ("time", "timestamp")

NGSI_PRESETS = ("fiware", "smart-spot")

# What holds the records in a message: a notification's entities, which Orion-LD wraps in `body` when it sends them
# over MQTT, or a row of The Things Stack's storage API.
ENVELOPES: dict[Preset | None, list[str]] = {
    "fiware": ["data", "body.data"],
    "smart-spot": ["data", "body.data"],
    "things-stack": ["result"],
}


def ngsi_forms(path: str) -> list[str]:
    """An attribute's path in the normalised NGSI-LD and NGSI-v2 forms, then as key-values."""
    attribute = re.split(r"[.\[]", path, maxsplit=1)[0]
    rest = path.removeprefix(attribute)
    return [f"{attribute}{wrapper}{rest}" for wrapper in (".value.@value", ".value", ".object", ".@value", "")]


def _ngsi(*paths: str) -> list[str]:
    return [form for path in paths for form in ngsi_forms(path)]


def _uplink(payload: str, sensor: list[str], received: list[str]) -> dict[str, list[str]]:
    lists = [f"{payload}.{name}[*]" for name in _LIST_NAMES]
    return {
        "device": [f"{items}{inside}" for items, inside in product(lists, (".id", ".mac", ""))],
        "sensor": sensor,
        # Delivery can be late, so the network's time is the last resort.
        "time": [f"{holder}.{name}" for holder, name in product([*lists, payload], _TIME_NAMES)] + received,
    }


def _smart_spot(name: str) -> list[str]:
    """A detection is in a block, or on older firmware in the entity's own attributes."""
    return _ngsi(f"cfeBlock[*].r_cfe_{name}", f"r_cfe_block[*].r_cfe_{name}", f"r_cfe_{name}", name)


_SMART_SPOT_ENTITY_TIMES = [
    *_ngsi("TimeInstant", "timeInstant", "dateObserved"),
    *map(".".join, product(("cfeBlock", "r_cfe_block", "visitorId"), ("observedAt", "metadata.TimeInstant.value"))),
    *_ngsi("observedAt", "dateModified", "modifiedAt"),
]

PRESETS: dict[Preset, dict[str, list[str]]] = {
    "fiware": {
        "device": _ngsi("anonymizedId", "observedVehicle.licensePlate.identifier", "observedVehicle.licensePlate"),
        "sensor": [*_ngsi("dest", "observedBy"), "id"],
        "time": [*_ngsi("date", "dateObserved"), "anonymizedId.observedAt", "observedVehicle.observedAt"],
    },
    "smart-spot": {
        "device": _smart_spot("visitorId"),
        "sensor": ["id"],
        "time": _smart_spot("timeinstant") + _SMART_SPOT_ENTITY_TIMES,
        "randomised": _smart_spot("random"),
    },
    "things-stack": _uplink(
        "uplink_message.decoded_payload", ["end_device_ids.device_id"], ["uplink_message.received_at", "received_at"]
    ),
    "chirpstack": _uplink("object", ["deviceInfo.devEui"], ["time", "rxInfo[0].gwTime", "rxInfo[0].nsTime"]),
}
