import asyncio

import pytest

from playground.errors import ModelFault
from playground.jobs.threads import in_thread


@pytest.mark.parametrize(
    ("raised", "received"),
    [(ValueError("a"), ValueError), (ModelFault("b"), ModelFault), (SystemExit(3), RuntimeError)],
)
def test_whatever_a_call_raises_reaches_the_one_who_waits(raised, received):
    def call():
        raise raised

    async def wait():
        await asyncio.wait_for(in_thread(call), 60)

    with pytest.raises(received):
        asyncio.run(wait())
