"""Assembling the Lua scripts.

Redis has no `require`, so a script is sent as one text: the constants that Python defines, the
prelude, and each include that the script requires, directly or not. An include runs once, when
it is first required, in a scope of its own, and returns a table. That happens anew in each call of
the script, so what only a rare path needs is required on that path.
"""

import re
from functools import cache
from importlib.resources import files

from longline_shared.frontier import entries
from longline_shared.frontier.redis.script_connection import Script

MONITORS_CHANNEL = "longline:monitors"
WORKER_CHANNEL_PREFIX = "longline:workers:"
JOBS_CHANNEL_PREFIX = "longline:jobs:"

_CONSTANTS = {
    **entries.LUA_CONSTANTS,
    "JOBS_CHANNEL_PREFIX": JOBS_CHANNEL_PREFIX,
    "MONITORS_CHANNEL": MONITORS_CHANNEL,
    "WORKER_CHANNEL_PREFIX": WORKER_CHANNEL_PREFIX,
}
_REQUIRE = re.compile(r"require\('(\w+)'\)")
_INCLUDE = """local function include_{name}()
included.{name} = included.{name} or (function()
{text}end)()
return included.{name}
end
"""


def source_of(name: str) -> str:
    """The text of a file under `lua/`, such as `worker/take`."""
    return (files("longline_shared.frontier") / "lua" / f"{name}.lua").read_text()


@cache
def script(name: str) -> Script:
    includes: dict[str, str] = {}

    def require(match: re.Match[str]) -> str:
        if (include := match[1]) not in includes:
            text = _REQUIRE.sub(require, source_of(f"include/{include}"))
            includes[include] = _INCLUDE.format(name=include, text=text)
        return f"include_{include}()"

    body = _REQUIRE.sub(require, source_of(name))
    body = "".join(
        [source_of("include/prelude"), "local included = {}\n", *includes.values(), body]
    )
    constants = [f"local {key} = {value!r}\n" for key, value in _CONSTANTS.items() if key in body]
    # Stop, info and acknowledgements must work past `maxmemory`; admit.lua keeps its own limit.
    return Script.of("".join(["#!lua flags=allow-oom\n", *constants, body]))
