"""The `ntlstream` command. Heavy imports stay inside the commands, so that `--help` is quick."""

import os

# The arrays are too small to gain from threads, and a retraining must leave scoring its core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
