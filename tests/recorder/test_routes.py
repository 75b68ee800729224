import pytest

from playground.errors import ModelFault
from playground.recorder.routes import VARIABLES, Route, Routes, hidden_addresses

OPENAI = Route("openai", "OPENAI_BASE_URL", "/chat/completions")
ANTHROPIC = Route("anthropic", "ANTHROPIC_BASE_URL", "/v1/messages")


@pytest.fixture(autouse=True)
def nothing_named(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in (name for names in VARIABLES.values() for name in names):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("route", [OPENAI, ANTHROPIC])
def test_anthropics_own_address_serves_either_client(route):
    url = "https://api.anthropic.com/v1"
    assert Routes(url, {}).destination(route)[0] == url


def test_a_gateways_key_does_not_go_to_openai_after_a_wrong_guess():
    routes = Routes("https://gateway.example/v1", {})
    routes.destination(ANTHROPIC)
    with pytest.raises(ModelFault, match="Say where each goes"):
        routes.destination(OPENAI)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        (".env.local", "bun agent.ts"),
        ("shop/.env", "node shop/src/agent.mjs"),
        ("shop/.env", "python -m shop.agent"),
        ("shop/prod.env", "node --env-file=shop/prod.env agent.js"),
        ("shop/prod.env", "uv run --env-file shop/prod.env agent"),
    ],
)
def test_a_base_url_is_found_in_any_file_that_the_program_may_load(tmp_path, file, command):
    (tmp_path / "shop").mkdir()
    assert not hidden_addresses(command.split())
    (tmp_path / file).write_text("OPENAI_BASE_URL=https://gateway.example/v1\n")
    assert hidden_addresses(command.split())["openai"].samefile(file)
