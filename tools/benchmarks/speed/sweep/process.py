"""What a whole command costs, with its start-up. Linux only."""

import subprocess
import sys
from pathlib import Path

from tools.benchmarks.speed.sweep.case import Cost

# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def cost_of(command: list[str], folder: Path, status: int = 0) -> Cost:
    """It must end with that exit status, and with no traceback. Any question is answered `q`."""
    measure = [sys.executable, "-S", "-c", _MEASURE, *command]
    done = subprocess.run(measure, cwd=folder, input="q\n", capture_output=True, text=True)
    ended, seconds, kilobytes = done.stdout.split()
    if int(ended) != status or "Traceback" in done.stderr:
        raise RuntimeError(f"{' '.join(command)} ends with {ended}: {done.stderr[-2000:]}")
    return Cost(float(seconds), megabytes=int(kilobytes) / 1024)
