import pytest

from playground.recorder import record, routes, session
from tests.loopback import Loopback
from tests.recorder.support import KEY, Programs, shopkeeper


@pytest.fixture
def provider(monkeypatch, tmp_path):
    """A loopback provider that the variables name, so that nothing can go to a real one."""
    monkeypatch.chdir(tmp_path)
    for name in (name for names in routes.VARIABLES.values() for name in names):
        monkeypatch.delenv(name, raising=False)
    with Loopback(shopkeeper) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        for name in routes.KEY_VARIABLES:
            monkeypatch.setenv(name, KEY)
        yield server


@pytest.fixture
def programs(playground, provider, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(record, "MIN_WAIT_SECONDS", 1.0)
    return Programs(playground, tmp_path)
