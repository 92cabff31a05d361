import os
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import structlog
from hypothesis import settings

from ntlstream.config.load import load_config
from ntlstream.config.schema import Config
from tests.peers import installed
from tests.plants import small_plant, works
from tests.proxy import Proxy
from tests.receiver import Receiver

pytest_plugins = ["tests.kafka_broker"]

# Set before torch loads, here and in every subprocess.
os.environ["OMP_NUM_THREADS"] = "1"
# Tests talk only to loopback, and those of proxies set their own.
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]

settings.register_profile("ntlstream", derandomize=True, deadline=None, database=None)
settings.load_profile("ntlstream")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets."""
    if not os.environ.get("NTLSTREAM_DATA"):
        pytest.skip("set NTLSTREAM_DATA to the folder of public data sets")
    return Path(os.environ["NTLSTREAM_DATA"])


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "plant.yaml"
    path.write_text("plant: intake\nperiod: 1s\n")
    return path


@pytest.fixture
def intake(config_path):
    """The settings of a plant at 1 s with an empty state folder."""
    return load_config(config_path)


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def proxy():
    with closing(Proxy()) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder with `broker` and `client`, each as `.pem` and `.key`, for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("secure")
    for name in ("broker", "client"):
        command = (
            f"req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -out {name}.pem "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -passout pass:correct-horse"
        )
        arguments = [installed("openssl"), *command.split()]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(autouse=True)
def _default_logging():
    """A command run in this process configures logging, which must not reach the next test."""
    yield
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def small_config():
    return Config.model_validate({"plant": "tank", "period": "1s", "alerts": {"budget": "1/day"}})


@pytest.fixture(scope="session")
def small_bundle(small_config):
    """Trained on `small_plant`."""
    from ntlstream.training.suite import train

    return train(small_plant(3000, 0), small_config)


@pytest.fixture(scope="session")
def works_config():
    return Config.model_validate(
        {"plant": "works", "period": "1m", "alerts": {"budget": "1/month"}}
    )


@pytest.fixture(scope="session")
def works_bundle(works_config):
    """Trained on four days of `works`."""
    from ntlstream.training.suite import train

    return train(works(4 * 1440, 0, first=-4 * 1440), works_config.trained_with(members=["lnt"]))


@pytest.fixture(scope="session")
def other_bundle(small_config):
    """Trained on the same plant with its flow 3 higher."""
    from ntlstream.training.suite import train

    rows = small_plant(600, 9)
    rows.values[:, 1] += 3
    return train(rows, small_config)
