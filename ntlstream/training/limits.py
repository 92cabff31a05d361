"""How much history training needs and takes. Nothing here loads torch."""

from ntlstream.config.schema import Config
from ntlstream.times import HOUR

MIN_ROWS = 400  # the shortest history that a benchmark trains on, SKAB's
MAX_TAGS = 1_000  # the relations take memory by the square of the tags, and time by the cube
_MAX_CELLS = 12_000_000  # rows times tags; bounds the memory, as several copies are held at once


def first_model_rows(config: Config) -> int:
    return max(MIN_ROWS, -(-config.training.min_history // config.period))


def max_rows(tags: int) -> int:
    return min(_MAX_CELLS // max(tags, 1), 500_000)


def longest_deferral(period: int) -> int:
    """How long, in event time, an open alert may keep a new model waiting."""
    return max(HOUR, 10 * period)
