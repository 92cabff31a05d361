"""The settings of the daemon's checks on itself."""

from ntlstream.config.fields import PositiveDuration, Section, written
from ntlstream.config.http import SecretUrl


class HealthSettings(Section):
    no_data_after: PositiveDuration | None = None
    heartbeat_url: SecretUrl | None = None
    heartbeat_every: PositiveDuration = written("1m")
