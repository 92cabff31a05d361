"""The separate things that an alert says are wrong.

An alert keeps its id while it grows. Acknowledgements and silences therefore cover concerns and
not alerts, and a channel is paged for each concern that is new to it.
"""

from collections.abc import Collection

from ntlstream.records import Alert

# These spellings are stored: "wrong:FT201" or "limit:FT201". A health alert's name a tag, a channel
# or whatever else it is about, and one that is about nothing has only "wrong:".
Concern = str


def concerns(alert: Alert) -> set[Concern]:
    causes = alert.about if alert.is_health else [tag for tag, _ in alert.causes]
    wrong = {f"wrong:{name}" for name in causes or alert.tags[:1] or [""]}
    return wrong | {f"limit:{item.tag}" for item in alert.evidence if item.reason == "limit"}


def name_of(concern: Concern) -> str:
    return concern.partition(":")[2]


def in_words(some: Collection[Concern]) -> str:
    """Such as `LT101 past its limit, FT201`."""
    past_limit = sorted(name_of(each) for each in some if each.startswith("limit:"))
    others = sorted(set(map(name_of, some)) - {*past_limit, ""})
    return ", ".join([*(f"{tag} past its limit" for tag in past_limit), *others])
