"""Who may call: a token's holder, or without tokens this machine, but no other site's page."""

import ipaddress
import re
import secrets

from starlette.datastructures import Headers
from starlette.requests import Request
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
_FOR_APPS = re.compile(r"/(|feed|poll|spiders|openapi\.json|crawls|crawl(/\w+)?)")
_CALLER = "longline.appid"
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    """Judged on the text alone: what a name resolves to is up to whoever owns the name."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


Tokens = dict[str, str | None]
"""The app that each token is for. The operator's is for None."""


def choose_token(settings: Settings) -> str:
    """The operator's token, or an empty one if there is none."""
    token = settings.rest_token
    if not token and not is_loopback(settings.rest_host):
        raise LonglineError(
            f"REST_HOST is {settings.rest_host}, which other machines may reach. Set REST_TOKEN "
            "to a secret, or to `random` to have one made at each start."
        )
    if not re.fullmatch(r"[!-~]*", token):
        raise LonglineError("REST_TOKEN may hold only printable ASCII characters, and no space.")
    return secrets.token_urlsafe(24) if token == "random" else token


def all_tokens(settings: Settings, operators: str) -> Tokens:
    """An app may have several, so that one can be replaced without a gap."""
    tokens: Tokens = {operators: None} if operators else {}
    for number, pair in enumerate(settings.rest_app_tokens.split(","), 1):
        appid, _, token = map(str.strip, pair.partition("="))
        if not pair.strip():
            continue
        if not operators:
            raise LonglineError("REST_APP_TOKENS needs REST_TOKEN, for the operator.")
        if not (3 <= len(appid) <= 40 and re.fullmatch(r"[!-~]+", token)):
            raise LonglineError(
                f"Pair {number} of REST_APP_TOKENS is not `appid=token`, with an appid of 3 to 40 "
                "characters and a token of printable ASCII without spaces."
            )
        if tokens.setdefault(token, appid) != appid:
            raise LonglineError(f"Pair {number} of REST_APP_TOKENS has somebody else's token.")
    return tokens


def check_app(request: Request, appid: str | None) -> str | None:
    """The app that the caller means: an app's token can mean only its own. Raises ApiError."""
    own: str | None = request.scope[_CALLER]
    if own is not None and appid not in (own, None):
        raise ApiError(ErrorKind.OTHER_APP, "appid: the token is another app's")
    return appid if own is None else own


def is_operator(request: Request) -> bool:
    return request.scope[_CALLER] is None


def _check_route(scope: Scope) -> None:
    """For an app's token. A route that takes its ids in a body checks those itself."""
    if not _FOR_APPS.fullmatch(scope["path"]):
        raise ApiError(ErrorKind.OTHER_APP, "this route needs the operator's token")
    for appid in (request := Request(scope)).query_params.getlist("appid"):
        check_app(request, appid)


def check_access(path: str, headers: Headers, tokens: Tokens) -> str | None:
    """Returns the app whose token the caller has, or raises ApiError.

    The dashboard's files hold no data, so any site may link to them.
    """
    is_static = path == "/ui" or path.startswith("/ui/")
    if tokens:
        # A browser never adds this header by itself, so no other site's page can have it.
        scheme, _, given = headers.get("authorization", "").partition(" ")
        said = given.strip().encode()
        apps = [
            app for token, app in tokens.items() if secrets.compare_digest(said, token.encode())
        ]
        if not is_static and not (apps and scheme.lower() == "bearer"):
            raise ApiError(ErrorKind.NO_TOKEN, "send the header `Authorization: Bearer REST_TOKEN`")
        return None if is_static else apps[0]
    host = headers.get("host", "")
    named = _HOST.fullmatch(host)
    if not (named and is_loopback(named["v6"] or named["name"])):
        cause = "Host: must be localhost or a loopback address, unless REST_TOKEN is set"
        raise ApiError(ErrorKind.FOREIGN, cause)
    own_origin = headers.get("origin") in (None, f"http://{host}")
    own_page = headers.get("sec-fetch-site") in (None, "none", "same-origin")
    if not is_static and not (own_origin and own_page):
        raise ApiError(ErrorKind.FOREIGN, "Origin: must be this service's own")
    return None


class Guard:
    """Checks every request, and tells browsers to keep every answer from other sites."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        answer = self._app
        try:
            scope[_CALLER] = check_access(scope["path"], Headers(scope=scope), self._tokens)
            if scope[_CALLER] is not None:
                _check_route(scope)
        except ApiError as error:
            answer = error.response()
        await answer(scope, receive, send_with_headers)
