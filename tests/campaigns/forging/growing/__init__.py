"""The seeds are made by the producer, and kept in seeds.json because that takes a while."""

import json
from pathlib import Path

from campaigns.forging.cases import Case


def read_case(path="cert.json"):
    body = json.loads(Path(path).read_text())
    pins = body["statement"].get("model", body["statement"].get("network", {}))
    pins = {role: pin for role, pin in (pins | {"bulk": body.get("bulk")}).items() if pin}
    pins.pop("layers", None)
    return Case(body, {role: Path(pin["path"]).read_bytes() for role, pin in pins.items()}).pin()
