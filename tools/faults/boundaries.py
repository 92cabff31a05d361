"""The moments at which the commit order matters, and a way for a process to die at one.

The product has no crash hooks: its functions are wrapped from here, in the daemon's process.
"""

import inspect
import os
import pkgutil
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ntlstream.config.load import load_config
from ntlstream.store import state
from ntlstream.store.database import reading

Call = dict[str, Any]  # the arguments by name, `result` afterwards, and `serving` at the start


@dataclass(frozen=True)
class Boundary:
    needs: Literal["alert", "seal", "swap", "late"]
    side: Literal["before", "after"]
    function: str
    when: Callable[[Call], object] = lambda call: True


def _has_notice(call: Call) -> bool:
    return any(step.notices for step in call["steps"])


_COMMIT, _SEND = "ntlstream.store.state.commit", "ntlstream.notify.channels.webhook.Webhook.send"

BOUNDARIES = {
    "swap: loaded, not committed": Boundary(
        "swap",
        "after",
        "ntlstream.monitor.Monitor.swap",
        lambda call: call["model"].version != call["serving"],
    ),
    "swap: committed": Boundary(
        "swap", "after", _COMMIT, lambda call: call["checkpoint"].model_version != call["serving"]
    ),
    "commit: before": Boundary("alert", "before", _COMMIT, _has_notice),
    "commit: inside": Boundary("alert", "after", "ntlstream.store.outbox.queue"),
    "commit: late readings": Boundary(
        "late", "after", "ntlstream.store.late.save", lambda call: call["arrived"]
    ),
    "commit: after": Boundary("alert", "after", _COMMIT, _has_notice),
    "send: before": Boundary("alert", "before", _SEND),
    "send: accepted, not recorded": Boundary("alert", "after", _SEND),
    "send: being recorded": Boundary("alert", "after", "ntlstream.store.outbox.record_outcome"),
    "seal: written, not renamed": Boundary("seal", "before", "ntlstream.system.durable.sync"),
    "seal: renamed, not listed": Boundary("seal", "after", "ntlstream.store.archive.write_parquet"),
    "seal: listed": Boundary(
        "seal", "after", "ntlstream.store.archive.seal_next", lambda call: call["result"]
    ),
}


def replace(name: str, make: Callable[[Any], object]) -> None:
    """Replaces what has this dotted name with what `make` makes of it."""
    place, _, attribute = name.rpartition(".")
    owner = pkgutil.resolve_name(place)
    setattr(owner, attribute, make(getattr(owner, attribute)))


def die_at(name: str, config_path: Path) -> None:
    boundary = BOUNDARIES[name]
    with reading(load_config(config_path)) as db:
        stored = state.last_checkpoint(db)

    def wrap(function: Any) -> object:
        def reach(side: str, arguments: Any, named: Any, result: object = None) -> None:
            call = dict(inspect.signature(function).bind(*arguments, **named).arguments)
            call |= {"result": result, "serving": stored and stored.model_version}
            if side == boundary.side and boundary.when(call):
                os.kill(os.getpid(), signal.SIGKILL)

        def plain(*arguments: Any, **named: Any) -> object:
            reach("before", arguments, named)
            reach("after", arguments, named, result := function(*arguments, **named))
            return result

        async def awaited(*arguments: Any, **named: Any) -> object:
            reach("before", arguments, named)
            reach("after", arguments, named, result := await function(*arguments, **named))
            return result

        return awaited if inspect.iscoroutinefunction(function) else plain

    replace(boundary.function, wrap)
