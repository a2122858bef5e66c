"""Scrapy Cluster's throttle and blacklist YAML, as commands."""

from typing import Any

import yaml

from longline_shared.errors import LonglineError

_SHAPE = "the file must hold `domains` (each with `hits` and `window`) or `blacklist` (a list)"


def rule_commands(data: bytes) -> list[dict[str, Any]]:
    """Commands without their `appid` and `uuid`. Raises LonglineError."""
    try:
        # Every value is read as text, so that a host such as `10.5` or `no` stays as written.
        rules = yaml.load(data, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise LonglineError(f"not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise LonglineError(_SHAPE) from None
    if not isinstance(rules, dict) or rules.keys() - {"domains", "blacklist"}:
        raise LonglineError(_SHAPE)
    domains, banned = _section(rules, "domains", dict), _section(rules, "blacklist", list)
    commands = [_rate(domain, rule) for domain, rule in domains.items()]
    return commands + [{"action": "blacklist-update", "domain": domain} for domain in banned]


def _section(rules: dict[str, Any], name: str, kind: type) -> Any:
    section = rules.get(name, "")
    if section in ("", "null", "~"):
        return kind()
    if not isinstance(section, kind):
        raise LonglineError(_SHAPE)
    return section


def _rate(domain: str, rule: Any) -> dict[str, Any]:
    try:
        hits, window = int(rule["hits"]), float(rule["window"])
        scale, unknown = float(rule.get("scale", 1)), rule.keys() - {"hits", "window", "scale"}
    except (KeyError, TypeError, ValueError):
        raise LonglineError(
            f"{domain}: a rule needs a whole number of `hits` and a `window` in seconds"
        ) from None
    if unknown:
        raise LonglineError(f"{domain}: unknown key {min(unknown)}")
    if window == 0:
        raise LonglineError(f"{domain}: a `window` of 0 would lift the limit; remove the rule")
    numbers = {"hits": hits, "window": window, "scale": scale}
    return {"action": "domain-update", "domain": domain, **numbers}
