"""A plugin that goes wrong in the way that its command names."""

from typing import Literal

import longline


class Odd(longline.Action):
    action: Literal["odd"]
    fault: str

    async def apply(self, cluster):
        if self.fault == "apply_raises":
            raise KeyError(self.fault)
        return await cluster.redis.set("odd", self.fault)

    async def answer(self, cluster):
        if self.fault == "answer_raises":
            raise KeyError(self.fault)
        applied = (await cluster.redis.get("odd")).decode()
        return {"applied": object() if self.fault == "answer_is_not_json" else applied}
