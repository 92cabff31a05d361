"""The JSON objects that the commands and the API both give. Their keys are promised to users."""

from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from ntlstream.records import Basis, Reason, Resolution, Severity
from ntlstream.times import SECOND, format_instant

Stamp = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Condition = Literal["watching", "paused", "waiting", "blind", "unknown"]


def stamp(instant: int) -> Stamp:
    """To the second."""
    return format_instant(instant // SECOND * SECOND)


class ActionJson(TypedDict):
    """An entry of the journal."""

    id: int
    at: Stamp
    author: str
    action: str
    alert_id: str | None
    detail: str


class ScopeJson(TypedDict):
    """With nothing set, every alert."""

    alert_id: str | None
    kind: str | None
    tag: str | None
    area: str | None


class SilenceJson(TypedDict):
    """`covers` is the scope in words."""

    id: int
    starts_at: Stamp
    ends_at: Stamp
    author: str
    reason: str
    scope: ScopeJson
    covers: str


class ListedSilence(SilenceJson):
    planned: bool


class SuspensionJson(TypedDict):
    tag: str
    ends_at: Stamp
    author: str
    reason: str


class HoldJson(TypedDict):
    """An operator chose the active model, so no training replaces it."""

    version: str
    author: str
    since: Stamp
    text: str


class EvidenceJson(TypedDict):
    """One tag's part in an alert. A side of the range that is open is null."""

    tag: str
    share: float
    reason: Reason
    value: float | None
    expected_low: float | None
    expected_high: float | None
    unit: str | None
    at: Stamp
    moved_at: Stamp
    moved_first: bool
    basis: Basis | None
    averaged_seconds: float


class AlertJson(TypedDict):
    """As in `alerts --json` and webhooks."""

    id: str
    plant: str
    kind: str
    state: Literal["firing", "resolved"]
    started_at: Stamp
    detected_at: Stamp
    ended_at: Stamp | None
    peak_score: float | None
    model_version: str | None
    revision: int
    resolution: Resolution | None
    summary: str | None
    severity: Severity
    causes: list[str]
    area: str | None
    tags: list[str]
    evidence: list[EvidenceJson]


class DescribedAlert(AlertJson):
    """An alert, with what operators have done about it."""

    headline: str
    acknowledged: ActionJson | None
    silence: SilenceJson | None
    in_maintenance: bool


class FirstModelJson(TypedDict):
    """How far the history has come towards the first model."""

    rows: int
    rows_needed: int
    wait_seconds: float | None
    sparse_tags: list[str]


class ChannelJson(TypedDict):
    name: str
    type: str
    waiting: int
    failing_since: Stamp | None
    cause: str | None


MaintenanceJson = TypedDict("MaintenanceJson", {"from": Stamp, "to": Stamp, "planned": bool})


class StatusJson(TypedDict):
    """`condition` groups the statuses. `meaning` is `title` and `detail` as one line."""

    status: str
    watching: bool
    condition: Condition
    title: str
    detail: str
    meaning: str


class Overview(StatusJson):
    """How a plant is doing. `not_scored` counts skipped input by reason."""

    plant: str
    timezone: str
    first_model: FirstModelJson | None
    not_scored: dict[str, int]
    shadow: bool
    model_version: str | None
    hold: HoldJson | None
    newest_row: Stamp | None
    score: float | None
    firing: list[DescribedAlert]
    silences: list[ListedSilence]
    maintenance: list[MaintenanceJson]
    channels: list[ChannelJson]
