"""An alert as it is stored, in the `alerts` table, the outbox and the monitor's snapshot.

The keys are the stored format, and do not follow the fields of `Alert`. Adding, renaming or
removing a key takes a step in `store/migrations/`, and a new format of the snapshot.
"""

from typing import Any

from ntlstream.records import Alert, Evidence


def to_fields(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "plant": alert.plant,
        "kind": alert.kind,
        "state": alert.state,
        "started_at": alert.started_at,
        "detected_at": alert.detected_at,
        "ended_at": alert.ended_at,
        "peak_score": alert.peak_score,
        "evidence": [evidence_to_fields(item) for item in alert.evidence],
        "model_version": alert.model_version,
        "revision": alert.revision,
        "resolution": alert.resolution,
        "summary": alert.summary,
        "about": alert.about,
        "severity": alert.severity,
        "causes": alert.causes,
    }


def from_fields(fields: dict[str, Any]) -> Alert:
    return Alert(
        id=fields["id"],
        plant=fields["plant"],
        kind=fields["kind"],
        state=fields["state"],
        started_at=fields["started_at"],
        detected_at=fields["detected_at"],
        ended_at=fields["ended_at"],
        peak_score=float(fields["peak_score"]),
        evidence=tuple(map(evidence_from_fields, fields["evidence"])),
        model_version=fields["model_version"],
        revision=fields["revision"],
        resolution=fields["resolution"],
        summary=fields["summary"],
        about=tuple(fields["about"]),
        severity=fields["severity"],
        causes=tuple((tag, area) for tag, area in fields["causes"]),
    )


def evidence_to_fields(item: Evidence) -> dict[str, Any]:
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


def evidence_from_fields(fields: dict[str, Any]) -> Evidence:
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
