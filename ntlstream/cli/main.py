"""The `ntlstream` command. Subcommands import what is heavy only when they run."""

from typing import Any

import click

from ntlstream.cli.alerts import alerts
from ntlstream.cli.backtest import backtest
from ntlstream.cli.backup import backup, restore
from ntlstream.cli.check import check
from ntlstream.cli.demo import demo
from ntlstream.cli.explain import explain
from ntlstream.cli.export import export
from ntlstream.cli.feedback import feedback
from ntlstream.cli.init import init
from ntlstream.cli.inspect import inspect
from ntlstream.cli.memory import keep_freed_memory, put_off_full_collections
from ntlstream.cli.models import models
from ntlstream.cli.note import note
from ntlstream.cli.notify_test import notify_test
from ntlstream.cli.operators import ack, silence
from ntlstream.cli.rejected import rejected
from ntlstream.cli.replay import replay
from ntlstream.cli.report import report
from ntlstream.cli.review import review
from ntlstream.cli.serve import serve
from ntlstream.cli.status import status
from ntlstream.cli.tags import tags
from ntlstream.cli.tokens import tokens
from ntlstream.cli.train import train
from ntlstream.errors import UserError
from ntlstream.wording import printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as in `alerts | head`; click ends quietly
        except UserError as error:
            raise click.ClickException(printable(str(error))) from None
        except OSError as error:
            place = "" if error.filename is None else f"{error.filename}: "
            raise click.ClickException(printable(f"{place}{error.strerror or error}.")) from None


@click.group(
    cls=_Commands,
    commands=[
        feedback,
        models,
        review,
        ack,
        alerts,
        backtest,
        backup,
        check,
        demo,
        explain,
        export,
        init,
        inspect,
        note,
        notify_test,
        rejected,
        replay,
        report,
        restore,
        serve,
        silence,
        status,
        tags,
        tokens,
        train,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ntlstream")
def main() -> None:
    """Watch an industrial plant's sensors and raise an alert when they behave abnormally.

    To see it work on a simulated plant: ntlstream demo --out demo
    """
    put_off_full_collections()
    keep_freed_memory()

    from ntlstream.daemon.logs import configure_logging
    from ntlstream.system.privacy import create_privately

    create_privately()
    configure_logging()
