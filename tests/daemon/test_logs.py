import subprocess
import sys
from pathlib import Path

LOGGING = """
import structlog
from ntlstream.daemon.logs import configure_logging
configure_logging()
for level in ("info", "warning", "error"):
    getattr(structlog.get_logger(), level)("said")
print("alive")
"""


def test_a_full_disk_costs_the_lines_and_not_the_process():
    command = [sys.executable, "-c", LOGGING]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=full)
    assert (done.returncode, done.stdout) == (0, b"alive\n")
    assert subprocess.run(command, capture_output=True).stderr.count(b'"said"') == 3
