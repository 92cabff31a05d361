"""Input that was not scored: a count for each reason, and the newest samples."""

from collections.abc import Mapping, Sequence

from ntlstream.config.schema import Config
from ntlstream.records import Rejection
from ntlstream.store.database import Database, reading
from ntlstream.system.clock import now

SAMPLES = 100  # for each reason, so that a flood of one does not hide another
SAMPLE_BYTES = 2_000


def save(db: Database, rejections: Sequence[Rejection]) -> None:
    seen_at = now()
    for reason in {item.reason for item in rejections}:
        alike = [item for item in rejections if item.reason == reason]
        db.execute(
            """INSERT INTO rejection_counts (reason, count) VALUES (?, ?)
            ON CONFLICT (reason) DO UPDATE SET count = count + excluded.count""",
            (reason, int(sum(item.count for item in alike))),
        )
        for item in alike[-SAMPLES:]:
            # A message may hold half a surrogate pair, which SQLite refuses.
            detail = item.detail[:SAMPLE_BYTES].encode(errors="backslashreplace").decode()
            sample = item.sample[:SAMPLE_BYTES]
            db.execute(
                """INSERT INTO rejection_samples (seen_at, partition, reason, detail, count, sample)
                VALUES (?, ?, ?, ?, ?, ?)""",
                (seen_at, item.partition, reason, detail, int(item.count), sample),
            )
        db.execute(
            """DELETE FROM rejection_samples WHERE id IN (
                SELECT id FROM rejection_samples WHERE reason = ? ORDER BY id DESC LIMIT -1 OFFSET ?
            )""",
            (reason, SAMPLES),
        )


def totals(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT reason, count FROM rejection_counts ORDER BY reason"))


def unsettled(db: Database) -> dict[str, int]:
    """By reason, the counts that no ended alert has stated."""
    query = "SELECT reason, count - settled FROM rejection_counts WHERE count > settled ORDER BY 1"
    return dict(db.execute(query))


def settle(db: Database, counts: Mapping[str, int]) -> None:
    db.executemany(
        "UPDATE rejection_counts SET settled = settled + ? WHERE reason = ?",
        [(count, reason) for reason, count in counts.items()],
    )


def list_rejections(config: Config) -> tuple[dict[str, int], list[tuple[int, Rejection]]]:
    """The totals by reason, and the kept samples with the time when each was seen."""
    with reading(config) as db:
        found = db.execute(
            "SELECT seen_at, partition, reason, detail, count, sample FROM rejection_samples "
            "ORDER BY id"
        )
        return totals(db), [(seen_at, Rejection(*fields)) for seen_at, *fields in found]
