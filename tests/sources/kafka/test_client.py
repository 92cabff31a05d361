"""Connecting to a real broker that wants TLS, a login and permissions."""

import gc
import logging
import os
import subprocess
import threading
from contextlib import closing

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from crc32c import crc32c
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError
from kafka.record.util import calc_crc32c

from ntlstream.errors import UserError
from ntlstream.records import Rows
from ntlstream.sources.kafka.client import UnusableError, connect
from ntlstream.sources.kafka.limits import KafkaLimits
from ntlstream.sources.kafka.source import KafkaSource
from ntlstream.sources.source import StoredState
from tests.kafka_broker import running_broker
from tests.kafka_reader import Reader, row, settings
from tests.plants import small_plant
from tests.receiver import wait_until
from tests.sources.kafka.identity import IamFront, unsigned_token
from tools.broker import free_port
from tools.faults import client
from tools.faults.scene import ROWS, Scene, Script

PASSWORD = "correct-horse"
LOGIN = {"mechanism": "SCRAM-SHA-512", "username": "monitor", "password": PASSWORD}
IMPATIENT = KafkaLimits(connect_seconds=2)


@pytest.fixture(scope="module")
def folder(certificates):
    command = (
        "openssl pkcs12 -export -in broker.pem -inkey broker.key -out broker.p12 "
        f"-passin pass:{PASSWORD} -passout pass:{PASSWORD}"
    )
    subprocess.run(command.split(), cwd=certificates, check=True)
    return certificates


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
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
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


def secure(folder, port, sasl, **more):
    tls = {"ca_file": folder / "broker.pem"}
    return settings(f"127.0.0.1:{port}", "sensors", tls=tls, sasl=sasl, **more)


def test_oauthbearer_reads_on_after_its_first_tokens_have_expired(folder, ports, provider):
    provider.seconds = 3
    login = provider.login | {"extensions": {"logicalCluster": "a"}}
    with closing(Reader(secure(folder, ports["SASL_SSL"], login))) as reader:
        assert reader.values(4)[:4] == [0, 1, 2, 3]
        enough = len(provider.granted) + 3  # each after half a token's life at the least
        reader.until(lambda: len(provider.granted) >= enough)
        with KafkaProducer(bootstrap_servers=f"127.0.0.1:{ports['PLAINTEXT']}") as producer:
            producer.send("sensors", row(5)).get(30)
        assert reader.values(6) == [0, 1, 2, 3, 4, 5]


def test_oauthbearer_with_a_token_file_and_through_a_proxy(folder, ports, proxy, tmp_path):
    (tmp_path / "token").write_text(f"{unsigned_token(3600)}\n")
    login = {"mechanism": "OAUTHBEARER", "token_file": tmp_path / "token"}
    with closing(Reader(secure(folder, ports["SASL_SSL"], login, proxy=proxy.url))) as reader:
        assert reader.values(4)[:4] == [0, 1, 2, 3]
    assert set(proxy.passed) == {("CONNECT", f"127.0.0.1:{ports['SASL_SSL']}")}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scope": "mail"}, "the token"),
        ({"client_secret": "wrong-horse"}, r"token_url gives no token \(it answers 401"),
    ],
)
def test_a_refused_token_or_client_is_an_outage_with_its_cause(
    folder, ports, provider, change, cause
):
    kafka = secure(folder, ports["SASL_SSL"], provider.login | change).source.kafka
    with pytest.raises(UnusableError, match=cause) as error:
        connect(KafkaConsumer, kafka, bootstrap_timeout_ms=2000)
    assert not any(secret in str(error.value) for secret in ("horse", *provider.granted))


def test_a_proxy_that_refuses_is_named_and_not_bypassed(ports, proxy):
    url = proxy.url.replace("proxy-horse", "wrong-horse")
    kafka = settings(f"127.0.0.1:{ports['PLAINTEXT']}", "sensors", proxy=url).source.kafka
    with pytest.raises(UnusableError, match="the proxy does not connect") as error:
        connect(KafkaConsumer, kafka, bootstrap_timeout_ms=1000)
    assert "horse" not in str(error.value)


@pytest.fixture
def made_up_aws(monkeypatch):
    """Static credentials, and nothing that could send botocore anywhere."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)


def test_msk_iam_signs_its_login_as_botocore_would(folder, ports, made_up_aws, monkeypatch):
    certificate = folder / "broker.pem", folder / "broker.key", PASSWORD
    with closing(IamFront(ports["PLAINTEXT"], *certificate)) as front:
        kafka = secure(folder, front.server_address[1], {"mechanism": "AWS_MSK_IAM"}).source.kafka
        with pytest.raises(UserError, match="Set AWS_DEFAULT_REGION"):
            connect(KafkaConsumer, kafka)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "nowhere-1")
        connect(KafkaConsumer, kafka).close()
    login = front.logins[0]
    day = login["x-amz-date"][:8]
    query = {
        "Action": "kafka-cluster:Connect",
        "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
        "X-Amz-Credential": f"MADEUP/{day}/nowhere-1/kafka-cluster/aws4_request",
        "X-Amz-Date": login["x-amz-date"],
        "X-Amz-Expires": "900",
        "X-Amz-SignedHeaders": "host",
    }
    request = AWSRequest("GET", "https://127.0.0.1/", params=query)  # only signed, never sent
    request.context["timestamp"] = login["x-amz-date"]
    signer = SigV4Auth(Credentials("MADEUP", PASSWORD), "kafka-cluster", "nowhere-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert login["x-amz-signature"] == signer.signature(text, request)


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
