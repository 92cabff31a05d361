"""How long reading from Kafka waits, and how much it buffers. They are not settings."""

from dataclasses import dataclass

from ntlstream.sources.kafka.client import CONNECT_SECONDS
from ntlstream.sources.pacing import PACING_LIMITS, PacingLimits


@dataclass(frozen=True)
class KafkaLimits:
    connect_seconds: float = CONNECT_SECONDS  # for the surveys' connection and requests
    survey_seconds: float = 1.0  # from one survey to the next
    lost_seconds: float = 6.0  # with no answer to a survey, after which the broker counts as lost
    stall_seconds: float = 30.0  # with a backlog and no progress, after which a reader is reopened
    fetch_bytes: int = 2 << 20  # of one partition in one fetch, for a single plant
    pacing: PacingLimits = PACING_LIMITS
    # Where plants share a consumer:
    queue_bytes: int = 256 << 10  # fetched ahead for one plant; one more fetch may come on top
    isolation_seconds: float = 600.0  # that plants stay on separate consumers after a failure


KAFKA_LIMITS = KafkaLimits()
