"""One file for each type of channel."""

from ntlstream.config import channels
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
    settings, renderer = config.channels[name], Renderer(console, config.zone)
    match settings:
        case channels.WebhookSettings():
            return Webhook(settings.url.get_secret_value(), settings.secret, renderer)
        case channels.SlackSettings():
            return Slack(settings.url.get_secret_value(), renderer)
        case channels.TeamsSettings():
            return Teams(settings.url.get_secret_value(), renderer)
        case channels.PagerDutySettings():
            return PagerDuty(settings, renderer)
        case channels.AlertmanagerSettings():
            return Alertmanager(settings, config.plant, renderer)
        case channels.KafkaTopicSettings():
            return KafkaTopic(settings, config, name, renderer)
        case channels.AppriseSettings():
            from ntlstream.notify.channels.apprise import AppriseService  # slow to import

            return AppriseService(name, settings.url.get_secret_value(), renderer)
