"""The stored history, with all that is known of it, as training and reviews take it."""

from functools import partial

from ntlstream.config.calculated import derived_tags
from ntlstream.config.schema import Config
from ntlstream.detection.alerting.standing_out import standing_out
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.profile import WINDOW
from ntlstream.errors import UserError
from ntlstream.records import Evidence, Query, Rows
from ntlstream.store import alerts, chunks, history, reviews, suspensions, verdicts
from ntlstream.store.database import reading
from ntlstream.training import review
from ntlstream.training.history import labels
from ntlstream.training.history.past import Past


def stored_past(config: Config) -> Past:
    """It has no tags if nothing is stored."""
    with reading(config) as db:
        first, last = history.oldest_tick(db) or 0, history.newest_tick(db) or 0
        stored, given = chunks.all_tags(db), [*verdicts.given(db), *suspensions.as_labels(db)]
    read = config.chosen_tags or [tag for tag in stored if tag not in config.not_tags]
    tags = tuple(dict.fromkeys([*read, *derived_tags(config)]))
    known = [*labels.from_alerts(alerts.list_alerts(config), config), *given]
    return Past(partial(history.read_rows, config), tags if stored else (), first, last, known)


def estimated_contamination(config: Config) -> float | None:
    """From the answers to a review. Verdicts on alerts are no fair sample, and do not count."""
    with reading(config) as db:
        answers = reviews.last_answers(db, review.FEWEST_ANSWERS)
    return None if answers is None else review.contamination(*answers)


def review_queue(config: Config, bundle: Bundle, count: int) -> dict[int, Query]:
    """The queries that wait for an answer, by id. If none do, `count` new ones are drawn."""
    with reading(config) as db:
        if waiting := reviews.unanswered(db):
            return waiting
        given = verdicts.given(db)
    past = stored_past(config)
    rows = past.sample(config) if past.tags else Rows.empty()
    queries, scores = review.draw(bundle, rows, given, count, config.training.seed)
    if not queries:
        raise UserError(
            f"{config.state_dir}: holds no history that is still to be judged. "
            "Let `ntlstream serve` record more."
        )
    reviews.create(config, queries, scores)
    with reading(config) as db:
        return reviews.unanswered(db)


def around(config: Config, bundle: Bundle, query: Query) -> tuple[Rows, list[Evidence]]:
    """The tags that stand out most in a window, and their rows before, in and after it."""
    period = config.period
    start, end = query.start - 2 * review.ROWS * period, query.end + review.ROWS * period // 2
    rows = history.read_rows(config, start - WINDOW * period, end).with_tags(bundle.tags)
    evidence = standing_out(config, bundle, rows[rows.time <= query.end], query.start)
    return rows[rows.time >= start].with_tags(tuple(item.tag for item in evidence)), evidence
