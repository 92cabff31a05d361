"""Real programs for tests to talk to, on loopback."""

import json
import os
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest

from tests.receiver import wait_until
from tools.broker import free_port


def installed(program):
    if not (path := shutil.which(program) or shutil.which(program, path="/usr/sbin")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{program} is not on PATH; .ci/run installs it")
    return path


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as got:
        return got.read()


def fetch_json(url):
    return json.loads(fetch(url))


@contextmanager
def running(program, folder, settings, *options, port=None):
    """Prometheus or Alertmanager. Yields its address."""
    address = f"127.0.0.1:{port or free_port()}"
    (folder / f"{program}.yml").write_text(json.dumps(settings))
    command = [
        installed(program),
        f"--config.file={program}.yml",
        f"--web.listen-address={address}",
    ]
    with (folder / f"{program}.log").open("a") as log:
        process = subprocess.Popen([*command, *options], cwd=folder, stderr=log)

    def ready():
        assert process.poll() is None, (folder / f"{program}.log").read_text()
        try:
            return fetch(f"http://{address}/-/ready")
        except OSError:
            return False

    try:
        wait_until(ready, program)
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()
