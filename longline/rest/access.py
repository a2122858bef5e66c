"""Who may call: the token's holder, or without a token this machine, but no other site's page."""

import ipaddress
import re
import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longline.rest.envelope import ApiError, ErrorKind
from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    """Judged on the text alone: what a name resolves to is up to whoever owns the name."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def choose_token(settings: Settings) -> str:
    """The token that callers must give, or an empty one if they need none."""
    token = settings.rest_token
    if not token and not is_loopback(settings.rest_host):
        raise LonglineError(
            f"REST_HOST is {settings.rest_host}, which other machines may reach. Set REST_TOKEN "
            "to a secret, or to `random` to have one made at each start."
        )
    if not re.fullmatch(r"[!-~]*", token):
        raise LonglineError("REST_TOKEN may hold only printable ASCII characters, and no space.")
    return secrets.token_urlsafe(24) if token == "random" else token


def check_access(path: str, headers: Headers, token: str) -> None:
    """Raises ApiError. The dashboard's files hold no data, so any site may link to them."""
    is_static = path == "/ui" or path.startswith("/ui/")
    if token:
        # A browser never adds this header by itself, so no other site's page can have it.
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(given.strip().encode(), token.encode())
        if not is_static and not (matches and scheme.lower() == "bearer"):
            raise ApiError(ErrorKind.NO_TOKEN, "send the header `Authorization: Bearer REST_TOKEN`")
        return
    host = headers.get("host", "")
    named = _HOST.fullmatch(host)
    if not (named and is_loopback(named["v6"] or named["name"])):
        cause = "Host: must be localhost or a loopback address, unless REST_TOKEN is set"
        raise ApiError(ErrorKind.FOREIGN, cause)
    own_origin = headers.get("origin") in (None, f"http://{host}")
    own_page = headers.get("sec-fetch-site") in (None, "none", "same-origin")
    if not is_static and not (own_origin and own_page):
        raise ApiError(ErrorKind.FOREIGN, "Origin: must be this service's own")


class Guard:
    """Checks every request, and tells browsers to keep every answer from other sites."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        answer = self._app
        try:
            check_access(scope["path"], Headers(scope=scope), self._token)
        except ApiError as error:
            answer = error.response()
        await answer(scope, receive, send_with_headers)
