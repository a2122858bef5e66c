"""What the saved crawls fetch, and how their Redis data is kept as JSON."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.site import Reply, html

FOLDER = Path(__file__).parent
SPIDER = FOLDER / "spider.py"
LINKS, OWN = "http://links.test", "http://own.test"
SEEDS = ("/", "/held", "/seed")
CRAWL = [*(LINKS + path for path in SEEDS), "--depth", "2", "--state", "state", "-o", "pages.jsonl"]


def answer(hit):
    """The site is reached as a proxy, so that no saved URL holds a port."""
    if (path := urlsplit(hit.path).path) == "/":
        return Reply(html("/link"), headers={"Set-Cookie": "session=1"})
    if path == "/robots.txt":
        return Reply(status=404)
    return Reply(html("/"), status=200 if hit.headers.get("Cookie") == "session=1" else 403)


def _mapped(value, function, kind):
    if isinstance(value, list | tuple):
        return [_mapped(part, function, kind) for part in value]
    return function(value) if isinstance(value, kind) else value


def dump(redis, path):
    """As plain commands, which any Redis reads. A byte is kept as the character of its number."""
    commands = []
    for key in sorted(redis.keys()):
        match redis.type(key):
            case b"string":
                commands.append([b"SET", key, redis.get(key)])
            case b"list":
                commands.append([b"RPUSH", key, *redis.lrange(key, 0, -1)])
            case b"set":
                commands += [[b"SADD", key, member] for member in redis.smembers(key)]
            case b"hash" if not key.endswith((b":nodes", b":counters")):  # They name this machine.
                commands += [[b"HSET", key, *pair] for pair in redis.hgetall(key).items()]
            case b"zset":
                pairs = redis.zrange(key, 0, -1, withscores=True)
                commands += [[b"ZADD", key, score, member] for member, score in pairs]
            case b"stream":
                commands += [[b"XADD", key, i, *job.popitem()] for i, job in redis.xrange(key)]
    rows = _mapped(commands, lambda data: data.decode("latin-1"), bytes)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def load(redis, path):
    for line in path.read_text().splitlines():
        name, *arguments = json.loads(line)
        redis.execute_command(name, *_mapped(arguments, lambda text: text.encode("latin-1"), str))
