"""The JSON API: a file for each subject. Importing a file here registers its routes."""

from ntlstream.console.api import (
    alerts,
    handover,
    incidents,
    journal,
    models,
    plants,
    review,
    schema,
    silences,
)

__all__ = [
    "alerts",
    "handover",
    "incidents",
    "journal",
    "models",
    "plants",
    "review",
    "schema",
    "silences",
]
