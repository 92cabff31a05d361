"""Refuses a misspelt tag, wherever somebody types one."""

import difflib
from collections.abc import Callable, Iterable
from operator import eq

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.store import alerts, chunks, registry
from ntlstream.store.database import reading


def check(config: Config, typed: Iterable[str], fits: Callable[[str, str], bool] = eq) -> None:
    """Each must fit some tag of the settings, the model, the history or an open alert."""
    known = of(config)
    for text in typed:
        if not any(fits(tag, text) for tag in known):
            by_case = {tag.casefold(): tag for tag in sorted(known)}
            close = difflib.get_close_matches(text.casefold(), by_case, 1)
            hint = (
                f'Did you mean "{by_case[close[0]]}"?'
                if close
                else "`ntlstream tags list` shows them."
            )
            raise UserError(f'No tag is named "{text}". {hint}')


def of(config: Config) -> set[str]:
    with reading(config) as db:
        stored = {*chunks.all_tags(db), *(tag for each in alerts.firing(db) for tag in each.tags)}
    return {*stored, *config.tags, *config.calculated, *registry.active_tags(config)}
