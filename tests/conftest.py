import os
from pathlib import Path

import pytest
from hypothesis import settings

# Set before torch loads, here and in every subprocess.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("ntlstream", derandomize=True, deadline=None, database=None)
settings.load_profile("ntlstream")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets."""
    if not os.environ.get("NTLSTREAM_DATA"):
        pytest.skip("set NTLSTREAM_DATA to the folder of public data sets")
    return Path(os.environ["NTLSTREAM_DATA"])
