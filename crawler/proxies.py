"""Telling a proxy's own failure from the site's."""

from collections.abc import Mapping


def is_proxys_own(status: int, headers: Mapping[str, str]) -> bool:
    """Whether the answer to a plain HTTP request is an error page that the proxy made.

    Only 407 says so by itself. Squid and tinyproxy sign their other errors.
    """
    is_signed = "X-Squid-Error" in headers or headers.get("Server", "").startswith("tinyproxy/")
    return status == 407 or (status >= 400 and is_signed)
