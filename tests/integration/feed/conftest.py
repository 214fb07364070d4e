import pytest

from tests.support.feeds import own_feed


@pytest.fixture
async def feed(session_world):
    async with own_feed(session_world.settings) as feed:
        yield feed
