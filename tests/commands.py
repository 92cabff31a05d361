"""Runs ntlstream's commands in this process."""

from click.testing import CliRunner

from ntlstream.cli.main import main


def commands(config_path):
    """A function that runs one, and returns its output, or with a `status` its error."""

    def run(*arguments, status=0):
        arguments = [*map(str, arguments), "--config", str(config_path)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return run
