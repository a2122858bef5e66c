"""An action that runs out of time is told which limit it met."""

import asyncio

import pytest

from longline_shared.actions.base import Action, ActionFailed, blaming, time_limit


@pytest.mark.parametrize(
    ("limit", "own_limit", "expected"),
    [(0.01, 5, r"slow took more than 0.01 s \(CALLBACK_TIMEOUT\)"), (5, 0.01, "raised TimeoutE")],
)
def test_the_limit_is_named_only_if_it_was_met(limit, own_limit, expected):
    action = Action(action="slow", appid="app", uuid="u")

    async def answer():
        with blaming(action):
            async with time_limit(action, limit, "CALLBACK_TIMEOUT"), asyncio.timeout(own_limit):
                await asyncio.Future()

    with pytest.raises(ActionFailed, match=expected):
        asyncio.run(answer())
