"""An alert as it is stored, in the `alerts` table and in the outbox: JSON behind a checksum.

The keys are the stored format, and do not follow the fields of `Alert`. Adding, renaming or
removing a key takes a step in `migrations/`.
"""

import json
from typing import Any

from ntlstream.records import Alert, Evidence
from ntlstream.system.checksums import stamped, verified


def encode(alert: Alert) -> bytes:
    fields = {
        "id": alert.id,
        "plant": alert.plant,
        "kind": alert.kind,
        "state": alert.state,
        "started_at": alert.started_at,
        "detected_at": alert.detected_at,
        "ended_at": alert.ended_at,
        "peak_score": alert.peak_score,
        "evidence": [_encode_evidence(item) for item in alert.evidence],
        "model_version": alert.model_version,
        "revision": alert.revision,
        "resolution": alert.resolution,
        "summary": alert.summary,
        "about": alert.about,
        "severity": alert.severity,
    }
    return stamped(json.dumps(fields).encode())  # not msgspec, whose JSON drops NaN and infinity


def decode(stored: bytes) -> Alert:
    fields = json.loads(verified(stored, "an alert"))
    return Alert(
        id=fields["id"],
        plant=fields["plant"],
        kind=fields["kind"],
        state=fields["state"],
        started_at=fields["started_at"],
        detected_at=fields["detected_at"],
        ended_at=fields["ended_at"],
        peak_score=float(fields["peak_score"]),
        evidence=tuple(map(_decode_evidence, fields["evidence"])),
        model_version=fields["model_version"],
        revision=fields["revision"],
        resolution=fields["resolution"],
        summary=fields["summary"],
        about=tuple(fields["about"]),
        severity=fields["severity"],
    )


def _encode_evidence(item: Evidence) -> dict[str, Any]:
    return {
        "tag": item.tag,
        "share": item.share,
        "reason": item.reason,
        "value": item.value,
        "expected_low": item.expected_low,
        "expected_high": item.expected_high,
        "unit": item.unit,
        "at": item.at,
        "moved_at": item.moved_at,
        "moved_first": item.moved_first,
        "basis": item.basis,
        "averaged_over": item.averaged_over,
    }


def _decode_evidence(fields: dict[str, Any]) -> Evidence:
    return Evidence(
        tag=fields["tag"],
        share=float(fields["share"]),
        reason=fields["reason"],
        value=float(fields["value"]),
        expected_low=float(fields["expected_low"]),
        expected_high=float(fields["expected_high"]),
        unit=fields["unit"],
        at=fields["at"],
        moved_at=fields["moved_at"],
        moved_first=fields["moved_first"],
        basis=fields["basis"],
        averaged_over=fields["averaged_over"],
    )
