"""A command of your own. Give both monitors PLUGINS=examples/notes_plugin.py, then send:

{"action": "note", "appid": "shop", "uuid": "1", "text": "prices checked"}
"""

from typing import Literal

from pydantic import Field

import longline


class Note(longline.Action):
    action: Literal["note"]
    text: str = Field(min_length=1, max_length=200)

    async def answer(self, cluster: longline.Cluster) -> dict:
        # It can run twice if a monitor dies, so the write is keyed by the command's uuid.
        key = f"notes:{self.appid}"
        await cluster.redis.hset(key, self.uuid, self.text)
        return {"total_notes": await cluster.redis.hlen(key)}
