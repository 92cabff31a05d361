"""The monitor's state as bytes, which the store keeps with each commit."""

from typing import Any

import lz4.block
import msgspec

from ntlstream import alert_codec
from ntlstream.detection.alerting.anomaly import Anomaly, Blame
from ntlstream.detection.alerting.viterbi import Viterbi
from ntlstream.detection.stored import from_plain, to_plain
from ntlstream.detection.watch_state import WatchState
from ntlstream.errors import UserError

FORMAT = 2
_CRITICAL_IN_FORMAT_1 = 10.0  # a peak score


def encode(grid: bytes, state: WatchState, packed: bytes | None = None) -> bytes:
    """`packed` is `pack(state)`, if the caller has kept it."""
    parts = {
        "grid": lz4.block.compress(grid),
        "watch": packed or pack(state),
        "behind": state.behind,
    }
    return bytes([FORMAT]) + msgspec.msgpack.encode(parts)


def pack(state: WatchState) -> bytes:
    """All but `behind`, which alone changes while rows take their scores from a foresight."""
    return bytes(lz4.block.compress(msgspec.msgpack.encode(to_plain(state) | {"behind": 0})))


def decode(snapshot: bytes) -> tuple[bytes, WatchState]:
    if snapshot[0] > FORMAT:
        raise UserError("The stored state is from a later release of ntlstream. Upgrade.")
    parts = msgspec.msgpack.decode(snapshot[1:])
    if snapshot[0] == 1:
        return parts["grid"], _from_format_1(parts["alerts"])
    watch = msgspec.msgpack.decode(lz4.block.decompress(parts["watch"]))
    state = from_plain(WatchState, watch | {"behind": parts["behind"]})
    return lz4.block.decompress(parts["grid"]), state


def _from_format_1(alerts: dict[str, Any]) -> WatchState:
    """It had no baseline, and one open alert at most."""
    state = WatchState()
    if (old := alerts["open"]) is None:
        return state
    evidence = [item | {"basis": None, "averaged_over": 0} for item in old["alert"]["evidence"]]
    # By the rule that gave the stored alert its severity, which the channels may not know yet.
    past_limit = any(item["reason"] == "limit" for item in evidence)
    critical = past_limit or old["alert"]["peak_score"] >= _CRITICAL_IN_FORMAT_1
    severity = "critical" if critical else "warning"
    untold = len(old["wrong"]) > old["told"] or (critical and not old.get("told_critical", True))
    causes = [(item["tag"], None) for item in evidence[:1]]
    added = {"evidence": evidence, "severity": severity, "causes": causes}
    alert = alert_codec.from_fields(old["alert"] | added)
    blames = [Blame(item, 0.0, old["blames"][item.tag]["total"]) for item in alert.evidence]
    tags = dict.fromkeys([*alert.tags[:1], *old["wrong"]], 0)
    times = old["last_anomalous"], alert.detected_at, old["looked_at"], old["told_at"]
    viterbi = Viterbi(alerts["decoder"]["lead"])
    state.tracker.open.append(Anomaly(alert, tags, viterbi, *times, untold=untold, blames=blames))
    return state
