"""Puts the real daemon through faults against a real broker. See docs/faults.md."""

import os

# Before torch loads. On a busy machine its threads spin as they wait, and training crawls.
os.environ.setdefault("OMP_NUM_THREADS", "1")
