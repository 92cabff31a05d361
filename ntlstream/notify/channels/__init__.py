"""One file for each kind of channel."""

from ntlstream.config.schema import Config
from ntlstream.notify.channel import Channel
from ntlstream.notify.channels.alertmanager import Alertmanager
from ntlstream.notify.channels.chat import Slack, Teams
from ntlstream.notify.channels.kafka import KafkaTopic
from ntlstream.notify.channels.pagerduty import PagerDuty
from ntlstream.notify.channels.webhook import Webhook
from ntlstream.notify.render import Renderer


def open_channel(config: Config, name: str, console: str | None) -> Channel:
    """Connects to nothing yet. `console` is the address that messages link to."""
    settings, renderer = config.channels[name], Renderer(console)
    url = settings.url.get_secret_value() if settings.url else ""
    match settings.type:
        case "webhook":
            return Webhook(url, settings.secret, renderer)
        case "slack":
            return Slack(url, renderer)
        case "teams":
            return Teams(url, renderer)
        case "pagerduty":
            assert settings.routing_key
            return PagerDuty(url, settings.routing_key, renderer)
        case "alertmanager":
            return Alertmanager(url, settings, config.plant, renderer)
        case "kafka":
            return KafkaTopic(config, name, renderer)
        case "apprise":
            from ntlstream.notify.channels.apprise import AppriseService  # slow to import

            return AppriseService(name, url, renderer)
