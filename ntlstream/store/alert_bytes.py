"""An alert in a column of the `alerts` table or the outbox."""

import json

from ntlstream.alert_codec import from_fields, to_fields
from ntlstream.records import Alert
from ntlstream.system.checksums import stamped, verified


def encode(alert: Alert) -> bytes:
    """JSON behind a checksum. Not msgspec's JSON, which drops NaN and infinity."""
    return stamped(json.dumps(to_fields(alert)).encode())


def decode(stored: bytes) -> Alert:
    return from_fields(json.loads(verified(stored, "an alert")))
