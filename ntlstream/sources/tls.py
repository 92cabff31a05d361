"""TLS for a connection to a broker."""

import ssl

from ntlstream.config.tls import TlsSettings
from ntlstream.errors import UserError


def tls_context(tls: TlsSettings, place: str) -> ssl.SSLContext:
    """`place` is the setting that errors name."""
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError:
        raise UserError(
            f"{tls.ca_file}: is missing or not a PEM certificate. Check {place}.ca_file."
        ) from None
    if tls.key_file and not tls.cert_file:
        raise UserError(f"{place}.key_file needs its certificate. Set cert_file too.")
    if tls.cert_file:
        password = tls.key_password.get_secret_value() if tls.key_password else ""
        try:
            context.load_cert_chain(tls.cert_file, tls.key_file, password)
        except OSError:
            raise UserError(
                f"{tls.cert_file}: cannot be loaded with its key. Check that cert_file and "
                f"key_file under {place} are a pair of PEM files, and key_password."
            ) from None
    return context
