"""Where known platforms keep the device, the sensor and the time. The first path that has a value is used."""

from itertools import product

from odpipeline.settings.inputs import Preset

_LIST_NAMES = ("devices", "macs", "ids")
_TIME_NAMES = ("time", "timestamp")

# What holds the records in a message: an NGSI notification's entities, or a row of The Things Stack's storage API.
ENVELOPES: dict[Preset, str] = {"fiware": "data", "things-stack": "result"}


def ngsi_forms(path: str) -> list[str]:
    """An attribute's path in the normalised NGSI-LD and NGSI-v2 forms, then as key-values."""
    attribute, dot, rest = path.partition(".")
    return [f"{attribute}{wrapper}{dot}{rest}" for wrapper in (".value.@value", ".value", ".object", ".@value", "")]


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


PRESETS: dict[Preset, dict[str, list[str]]] = {
    "fiware": {
        "device": _ngsi("anonymizedId", "observedVehicle.licensePlate.identifier", "observedVehicle.licensePlate"),
        "sensor": [*_ngsi("dest", "observedBy"), "id"],
        "time": [*_ngsi("date", "dateObserved"), "anonymizedId.observedAt", "observedVehicle.observedAt"],
    },
    "smart-spot": {"device": _ngsi("visitorId"), "sensor": ["id"], "time": _ngsi("TimeInstant")},
    "things-stack": _uplink(
        "uplink_message.decoded_payload", ["end_device_ids.device_id"], ["uplink_message.received_at", "received_at"]
    ),
    "chirpstack": _uplink("object", ["deviceInfo.devEui"], ["time", "rxInfo[0].gwTime", "rxInfo[0].nsTime"]),
}
