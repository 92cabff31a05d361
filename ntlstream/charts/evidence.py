"""A tag's evidence, as `evidence.js` takes it."""

from typing import Any

from ntlstream.config.schema import Config
from ntlstream.records import Evidence
from ntlstream.wording import REASONS, moment, reading


def row(item: Evidence, config: Config) -> dict[str, Any]:
    return {
        "tag": item.tag,
        "about": config.tags[item.tag].description if item.tag in config.tags else None,
        "unit": item.unit,
        "share": round(item.share, 3),
        "reason": REASONS[item.reason],
        "reading": reading(item),
        "moved": moment(item.moved_at),
        "first": item.moved_first,
    }
