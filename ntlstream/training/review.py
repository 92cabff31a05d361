"""Active latent outlier exposure (thesis 4.2): what to ask operators, and what that tells."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from ntlstream.detection.ensemble import LNT
from ntlstream.detection.features.baseline import Baseline
from ntlstream.detection.features.trailing import streak
from ntlstream.records import Floats, Ints, Label, Query, Rows, Singles
from ntlstream.training.history.prepared import marked

if TYPE_CHECKING:
    from ntlstream.detection.bundle import Bundle

ROWS = 16  # in a window: enough for a person to see a shape, and few enough to hold one event
FEWEST_ANSWERS = 5  # that an estimate rests on; with fewer, one answer would decide it
TEMPERATURE = 0.1  # of eq. 4.11, in units of the embeddings' typical distance from their centre
_MOST_WINDOWS = 2_000  # a person waits while their features are worked out


def draw(
    bundle: "Bundle", rows: Rows, labels: Sequence[Label], count: int, seed: int
) -> tuple[list[Query], list[float]]:
    """Diverse windows that nobody has judged, and the scores of all that they were drawn from."""
    if len(rows) < ROWS:
        return [], []
    rows = rows.with_tags(bundle.tags)
    ends, scores, embeddings = windows(bundle, rows)
    judged = marked(rows, labels, "fault", "normal", "unfit")[ends]
    picked = diverse(
        embeddings, count, np.flatnonzero(judged).tolist(), np.random.default_rng(seed)
    )
    starts, ends = rows.time[ends - ROWS + 1].tolist(), rows.time[ends].tolist()
    return [Query(starts[i], ends[i], float(scores[i])) for i in picked], scores[~judged].tolist()


def windows(bundle: "Bundle", rows: Rows) -> tuple[Ints, Floats, Floats]:
    """Each window's last row, its mean score, and LNT's mean embedding of it."""
    score = bundle.score(rows)
    ends = np.flatnonzero(streak(~np.isnan(score)) % ROWS == 0)
    ends = ends[~np.isnan(score[ends])]
    ends = ends[:: max(-(-len(ends) // _MOST_WINDOWS), 1)]
    embeddings: Singles | list[float] = _embeddings(bundle, rows, ends) if len(ends) else []
    within = ends[:, None] - np.arange(ROWS)
    return ends, np.log1p(score[within]).mean(1), np.array(embeddings, np.float64)


def _embeddings(bundle: "Bundle", rows: Rows, ends: Ints) -> Singles:
    from ntlstream.detection.detectors.neural import Neural  # torch takes seconds to import

    lnt, baseline = cast(Neural, bundle.ensemble.detectors[LNT]), Baseline.new(len(rows.tags))
    features = bundle.ensemble.profile.features
    return lnt.embeddings(features(rows[: end + 1], ROWS, baseline) for end in ends.tolist())


def diverse(
    embeddings: Floats, count: int, known: Sequence[int], rng: np.random.Generator
) -> list[int]:
    """The seeding of k-means++ (algorithm 3): the further from all queries so far, the likelier."""
    if len(known) >= len(embeddings):
        return []
    from_centre = np.linalg.norm(embeddings - np.median(embeddings, 0), axis=1)
    unit = TEMPERATURE * (np.median(from_centre) or 1)
    nearest, taken = np.full(len(embeddings), np.inf), np.zeros(len(embeddings), bool)
    chosen = list(known) or [int(from_centre.argmin())]
    for step in range(min(len(known) + count, len(embeddings))):
        if step == len(chosen):
            odds = np.exp((nearest - nearest[~taken].max()) / unit) * ~taken
            chosen.append(int(rng.choice(len(odds), p=odds / odds.sum())))
        taken[chosen[step]] = True
        nearest = np.minimum(nearest, np.linalg.norm(embeddings - embeddings[chosen[step]], axis=1))
    return chosen[len(known) :]


def contamination(
    everyone: Sequence[float], asked: Sequence[float], faults: Sequence[bool]
) -> float:
    """Eq. 4.12: queries favour the unusual, so each counts by how common its score really is."""
    scores, queries = np.array(everyone), np.array(asked)
    width = max(float(np.ptp(scores)) / len(queries), 1e-9)

    def density(sample: Floats) -> Floats:
        return np.asarray(np.exp(-np.square((queries[:, None] - sample) / width) / 2).mean(1))

    return min(float(np.mean(density(scores) / density(queries) * np.array(faults))), 1)
