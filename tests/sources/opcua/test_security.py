"""What a server offers, and certificates from an authority."""

from datetime import UTC, datetime, timedelta

import pytest
from asyncua import Client, ua
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding

from ntlstream.config.opcua import OpcUaSettings
from ntlstream.sources.opcua.security import RefusedError, secure

PLAIN = ua.EndpointDescription(SecurityMode=ua.MessageSecurityMode.None_)


@pytest.fixture(scope="module")
def keys():
    return {name: rsa.generate_private_key(65537, 2048) for name in ("authority", "other")}


def certificate(keys, name, signer="authority", days=1):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now, key = datetime.now(UTC), keys.get(name, keys["other"]).public_key()
    span = now - timedelta(9), now + timedelta(days)
    builder = x509.CertificateBuilder(named("authority"), named(name), key, 1, *span)
    builder = builder.add_extension(x509.BasicConstraints(name == "authority", None), True)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    return builder.sign(keys[signer], hashes.SHA256())


def endpoint(theirs, policy=security_policies.SecurityPolicyBasic256Sha256):
    return ua.EndpointDescription(
        ServerCertificate=theirs.public_bytes(Encoding.DER),
        SecurityMode=ua.MessageSecurityMode.SignAndEncrypt,
        SecurityPolicyUri=policy.URI,
    )


async def chosen(folder, offered, host="plc", **more):
    """The mode that is chosen. Nothing is connected to."""

    async def endpoints():
        return offered

    given = {"url": f"opc.tcp://{host}", "folder": "F"} | more
    settings = OpcUaSettings.model_validate(given, context={"folder": folder})
    client = Client(settings.url)
    client.connect_and_get_server_endpoints = endpoints
    await secure(client, settings)
    return client.security_policy.Mode.name


async def test_an_authority_vouches_for_its_own_hosts_while_they_are_valid(tmp_path, keys):
    (tmp_path / "ca.pem").write_bytes(certificate(keys, "authority").public_bytes(Encoding.PEM))
    good = endpoint(certificate(keys, "plc"))
    assert await chosen(tmp_path, [PLAIN, good], ca_file="ca.pem") == "SignAndEncrypt"
    for theirs, said in [
        (certificate(keys, "plc", signer="other"), "not trusted"),
        (certificate(keys, "plc", days=-1), "not valid today"),
        (certificate(keys, "plc2"), "another host"),
    ]:
        with pytest.raises(RefusedError, match=said):
            await chosen(tmp_path, [PLAIN, endpoint(theirs)], ca_file="ca.pem")


async def test_it_goes_without_security_only_if_asked_or_on_this_machine(tmp_path, keys):
    assert await chosen(tmp_path, [PLAIN], security="none") == "None_"
    assert await chosen(tmp_path, [PLAIN], "127.0.0.1") == "None_"
    old = endpoint(certificate(keys, "plc"), security_policies.SecurityPolicyBasic256)
    for offered, host, more in [
        ([PLAIN], "plc", {}),
        ([PLAIN, old], "plc", {}),
        ([PLAIN], "127.0.0.1", {"username": "ops", "password": "x"}),
        ([PLAIN], "127.0.0.1", {"fingerprint": "ab" * 32}),
    ]:
        with pytest.raises(RefusedError, match="no endpoint that can encrypt"):
            await chosen(tmp_path, offered, host, **more)
    assert not list(tmp_path.iterdir())
