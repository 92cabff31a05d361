"""The JSON API: a file for each subject. Importing a file here registers its routes."""

from ntlstream.console.api import (
    alerts,
    handover,
    history,
    incidents,
    journal,
    models,
    plants,
    review,
    schema,
    silences,
    tags,
)

__all__ = [
    "alerts",
    "handover",
    "history",
    "incidents",
    "journal",
    "models",
    "plants",
    "review",
    "schema",
    "silences",
    "tags",
]
