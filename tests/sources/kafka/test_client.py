"""Connecting to a real broker that wants TLS, a login and permissions."""

import gc
import logging
import os
import shutil
import subprocess
import threading
from contextlib import closing

import pytest
from crc32c import crc32c
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError
from kafka.record.util import calc_crc32c

from ntlstream.errors import UserError
from ntlstream.records import Rows
from ntlstream.sources.kafka.limits import KafkaLimits
from ntlstream.sources.kafka.source import KafkaSource
from ntlstream.sources.source import StoredState
from tests.kafka_broker import running_broker
from tests.kafka_reader import Reader, row, settings
from tests.plants import small_plant
from tests.receiver import wait_until
from tools.broker import free_port
from tools.faults import client
from tools.faults.scene import ROWS, Scene, Script

PASSWORD = "correct-horse"
LOGIN = {"mechanism": "SCRAM-SHA-512", "username": "monitor", "password": PASSWORD}
IMPATIENT = KafkaLimits(connect_seconds=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificates")
    folder = tmp_path_factory.mktemp("secure")
    for name in ("broker", "client"):
        command = (
            f"openssl req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -out {name}.pem "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -passout pass:{PASSWORD}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    command = (
        "openssl pkcs12 -export -in broker.pem -inkey broker.key -out broker.p12 "
        f"-passin pass:{PASSWORD} -passout pass:{PASSWORD}"
    )
    subprocess.run(command.split(), cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def ports(folder):
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    properties = {
        "ssl.keystore.location": str(folder / "broker.p12"),
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.password": PASSWORD,
        "ssl.truststore.location": str(folder / "client.pem"),
        "ssl.truststore.type": "PEM",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "listener.security.protocol.map": (
            "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:monitor;User:CN=client",
    }
    users = [f"SCRAM-SHA-512=[name={name},password={PASSWORD}]" for name in ("monitor", "guest")]
    with running_broker(folder, settings=properties, listeners=ports, scram_users=users) as broker:
        with KafkaProducer(bootstrap_servers=broker.address) as producer:
            for second in range(5):
                producer.send("sensors", row(second)).get(30)
        yield ports | {"PLAINTEXT": int(broker.address.split(":")[1])}


def test_tls_with_scram(folder, ports):
    tls = {"ca_file": folder / "broker.pem"}
    config = settings(f"127.0.0.1:{ports['SASL_SSL']}", "sensors", tls=tls, sasl=LOGIN)
    with closing(Reader(config)) as reader:
        assert reader.values(4)[:4] == [0, 1, 2, 3]


def test_the_daemon_watches_over_tls_with_scram_and_outlives_a_refused_login(
    tmp_path, folder, ports, small_bundle
):
    script = Script.of(small_plant(ROWS, 1), [small_bundle], hurried=True)
    with Scene(tmp_path, f"127.0.0.1:{ports['PLAINTEXT']}", script, None) as scene:

        def log_in(**login):
            source = scene.settings["source"]
            source["kafka"] |= {
                "bootstrap_servers": [f"127.0.0.1:{ports['SASL_SSL']}"],
                "tls": {"ca_file": str(folder / "broker.pem")},
                "sasl": LOGIN | login,
            }
            scene.configure(source=source)

        log_in()
        scene.begin()
        scene.daemon.stop()
        log_in(password="wrong-horse")
        scene.start()
        refused = scene.wait_for_notice("falling_behind", "username or password")
        scene.daemon.stop()
        assert "horse" not in f"{scene.daemon.lines}{refused}"
        log_in()
        scene.start()
        scene.wait_for_ending(refused)
        scene.finish()
        assert scene.holds(Rows.concat(script.parts))


def test_the_bare_client_tells_of_an_untrusted_authority_only_in_its_log(folder, ports, caplog):
    with pytest.raises(KafkaError) as error:
        KafkaConsumer(
            bootstrap_servers=f"127.0.0.1:{ports['SSL']}",
            security_protocol="SSL",
            ssl_cafile=str(folder / "client.pem"),
            bootstrap_timeout_ms=2000,
        )
    assert "certificate" not in repr(error.value).lower()
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text


def test_the_bare_client_tells_of_a_forbidden_topic_only_in_its_log(folder, ports, caplog):
    consumer = KafkaConsumer(
        bootstrap_servers=f"127.0.0.1:{ports['SASL_SSL']}",
        security_protocol="SASL_SSL",
        ssl_cafile=str(folder / "broker.pem"),
        sasl_mechanism="SCRAM-SHA-512",
        sasl_plain_username="guest",
        sasl_plain_password=PASSWORD,
    )
    with closing(consumer):
        consumer.assign([TopicPartition("sensors", 0)])
        wait_until(lambda: consumer.poll(200) or "not authorized" in caplog.text.lower(), "a word")
        assert consumer.poll(500) == {}


def test_tls_with_a_client_certificate(folder, ports):
    tls = {
        "ca_file": folder / "broker.pem",
        "cert_file": folder / "client.pem",
        "key_file": folder / "client.key",
        "key_password": PASSWORD,
    }
    with closing(Reader(settings(f"127.0.0.1:{ports['SSL']}", "sensors", tls=tls))) as reader:
        assert reader.values(4)[:4] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("listener", "ca", "login", "cause"),
    [
        ("SASL_SSL", "broker.pem", LOGIN | {"password": "wrong-horse"}, "username or password"),
        ("SASL_SSL", "broker.pem", LOGIN | {"mechanism": "PLAIN"}, "sasl.mechanism"),
        ("SASL_SSL", "broker.pem", LOGIN | {"username": "guest"}, "may not read sensors"),
        ("SASL_SSL", "broker.pem", None, "source.kafka.sasl"),
        ("SASL_SSL", "client.pem", LOGIN, "not trusted"),
        ("SASL_SSL", "absent.pem", LOGIN, "absent.pem: is missing"),
        ("SASL_SSL", None, None, "source.kafka.tls"),
        ("SSL", "broker.pem", None, "cert_file"),
        ("PLAINTEXT", "broker.pem", None, "TLS"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(folder, ports, capfd, listener, ca, login, cause):
    security = {"sasl": login} | ({"tls": {"ca_file": folder / ca}} if ca else {})
    with pytest.raises(UserError, match=cause) as error:
        KafkaSource(
            settings(f"127.0.0.1:{ports[listener]}", "sensors", **security),
            StoredState(),
            limits=IMPATIENT,
        )
    assert "horse" not in str(error.value)
    assert capfd.readouterr() == ("", "")


def test_a_bare_tls_setting_turns_tls_on():
    assert settings("127.0.0.1:1", "sensors", tls=None).source.kafka.tls is not None


def test_an_absent_broker_is_one_error_and_leaks_nothing(capfd, monkeypatch):
    # pytest keeps the client's log records, and with them its sockets.
    monkeypatch.setattr(logging.getLogger("kafka"), "propagate", False)
    address = f"127.0.0.1:{free_port()}"
    gc.collect()
    threads, descriptors = set(threading.enumerate()), len(os.listdir("/dev/fd"))  # noqa: PTH208
    with pytest.raises(UserError, match=f"{address}: nothing listens there"):
        KafkaSource(settings(address, "sensors"), StoredState(), limits=IMPATIENT)
    gc.collect()
    assert set(threading.enumerate()) <= threads
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("probe", client.QUICK)
def test_the_client_has_the_habits_that_we_work_around(kafka_bootstrap, probe):
    probe(kafka_bootstrap)


def test_the_client_checks_messages_with_compiled_code():
    assert calc_crc32c.__defaults__ == (crc32c,)
