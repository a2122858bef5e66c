"""TLS and SASL for Kafka, and what to tell the user when a broker will not have them."""

import socket
import ssl
import struct
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from kafka import errors
from kafka.net.sasl import get_sasl_mechanism

from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

_SASL_HANDSHAKE, _SASL_AUTHENTICATE = (17, 1), (36, 0)
"""API keys and versions in Kafka's protocol."""
_REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


def security_options(settings: Settings) -> dict[str, Any]:
    protocol = settings.kafka_security_protocol
    options: dict[str, Any] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    if protocol.startswith("SASL"):
        if not (settings.kafka_sasl_username and settings.kafka_sasl_password):
            raise LonglineError("SASL needs KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_sasl_username
        options["sasl_plain_password"] = settings.kafka_sasl_password
    return options


def _tls_context(settings: Settings) -> ssl.SSLContext:
    """kafka-python would read the files at each connection, and report a bad one as a time-out."""
    context, name = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "KAFKA_SSL_CAFILE"
    try:
        if settings.kafka_ssl_cafile:
            context.load_verify_locations(settings.kafka_ssl_cafile)
        else:
            context.load_default_certs()
        if settings.kafka_ssl_certfile:
            name = "KAFKA_SSL_CERTFILE or KAFKA_SSL_KEYFILE"
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(settings.kafka_ssl_certfile, settings.kafka_ssl_keyfile, "")
    except OSError as error:
        raise LonglineError(f"Cannot load {name} as a PEM file: {error.strerror}.") from None
    return context


def find_mistake(settings: Settings, timeout: float) -> str | None:
    """What in the settings keeps a client out, if waiting will not cure it.

    kafka-python reports every failure as a time-out, so this connects once more to see for itself.
    """
    for address in settings.kafka_hosts if settings.kafka_security_protocol != "PLAINTEXT" else ():
        with suppress(errors.KafkaError, OSError, ValueError, struct.error):
            return _probe(urlsplit(f"//{address}"), security_options(settings), timeout)
    return None


def _probe(address: Any, options: dict[str, Any], timeout: float) -> str | None:
    with ExitStack() as opened:
        broker = socket.create_connection((address.hostname, address.port or 9092), timeout)
        opened.enter_context(broker)
        try:
            if context := options.get("ssl_context"):
                broker = context.wrap_socket(broker, server_hostname=address.hostname.rstrip("."))
                opened.enter_context(broker)
            if "sasl_mechanism" in options:
                _log_in(opened.enter_context(broker.makefile("rwb")), options)
        except ssl.SSLCertVerificationError as error:
            return (
                f"has a certificate that is not trusted ({error.verify_message}). "
                "Check the host's name, or name its authority in KAFKA_SSL_CAFILE."
            )
        except _REFUSALS:
            return (
                f"refused the login of {options['sasl_plain_username']!r}. "
                "Check KAFKA_SASL_USERNAME, KAFKA_SASL_PASSWORD and KAFKA_SASL_MECHANISM."
            )
    return None


def _log_in(broker: Any, options: dict[str, Any]) -> None:
    def ask(api: tuple[int, int], length_format: str, text: bytes) -> bytes:
        """Returns what follows the answer's error code."""
        request = struct.pack(f">hhih{length_format}", *api, 0, -1, len(text)) + text
        broker.write(len(request).to_bytes(4) + request)
        broker.flush()
        answer: bytes = broker.read(min(int.from_bytes(broker.read(4)), 65_536))
        if code := struct.unpack_from(">ih", answer)[1]:
            raise errors.for_code(code)
        return answer[6:]

    ask(_SASL_HANDSHAKE, "h", options["sasl_mechanism"].encode())
    login = get_sasl_mechanism(options["sasl_mechanism"])(**options)
    while not login.is_done():
        answer = ask(_SASL_AUTHENTICATE, "i", login.auth_bytes())
        # An error message, which may be null, and then the broker's token. Each has its length.
        login.receive(answer[2 + max(0, struct.unpack_from(">h", answer)[0]) + 4 :])
