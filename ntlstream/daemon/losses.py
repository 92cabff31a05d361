"""The Kafka source, keeping account of the messages that were gone before it could read them."""

from ntlstream.config.schema import Config
from ntlstream.sources.kafka import KafkaSource
from ntlstream.sources.kafka_survey import Survey


class AccountedKafkaSource(KafkaSource):
    def __init__(self, config: Config, positions: dict[str, int]) -> None:
        self._losses: list[str] = []
        super().__init__(config, positions)

    def take_losses(self) -> list[str]:
        losses, self._losses = self._losses, []
        return losses

    def _check_positions(self, survey: Survey) -> None:
        before = dict(self._positions)
        super()._check_positions(survey)
        for name, was in before.items():
            moved = self._positions.get(name, was) - was
            if name.endswith("/id"):
                if moved and was and self._positions[name]:
                    self._losses.append(f"topic {name.removesuffix('/id')} was recreated")
            elif moved > 0:
                self._losses.append(f"{moved:,} messages of {name} were deleted unread")
            elif moved < 0:
                self._losses.append(f"{name} no longer holds the stored offset")
