"""A key goes only to the address it was given for, and appears nowhere else."""

import asyncio
import logging
import subprocess
import sys
import traceback
from dataclasses import replace
from pathlib import Path

import pytest

from playground.errors import ModelFault, UsageError
from playground.models.remote.endpoints import PRESETS, environment_key, normalise_address
from playground.models.remote.model import RemoteModel, list_models
from tests.loopback import Loopback, dead_url, error, plain
from tests.models.anthropic.support import says
from tests.models.openai.support import KEY, Call, call, in_turn, isolated, request, using  # noqa: F401

KEY_HEADERS = {"authorization", "x-api-key"}
HOSTED = [preset for preset in PRESETS.values() if preset.key_env]


@pytest.fixture
def every_key(monkeypatch):
    for preset in HOSTED:
        monkeypatch.setenv(preset.key_env, f"ambient-{preset.name}")


def test_each_environment_key_belongs_to_its_own_address_only(every_key):
    for preset in PRESETS.values():
        expected = f"ambient-{preset.name}" if preset.key_env else None
        assert environment_key(normalise_address(preset.name, None)) == expected
    own = PRESETS["openai"].base_url
    for other in (own.replace("https", "http"), own.replace(".com", ".com.example"), f"{own}/more"):
        assert environment_key(other) is None


def test_a_base_url_variable_takes_its_providers_key_with_it(api, every_key, monkeypatch):
    with api.server("87") as server:
        monkeypatch.setenv(PRESETS[api.prefix].url_env, f"{server.url}/")
        assert normalise_address(api.prefix, None) == server.url
        api.using(None, lambda model: call(model, request()))
    assert server.requests[0].headers["authorization"] == f"Bearer ambient-{api.prefix}"
    assert environment_key(PRESETS[api.prefix].base_url) is None
    assert normalise_address("gemini", None) == PRESETS["gemini"].base_url


def test_at_a_gateway_for_both_apis_each_prefix_sends_its_own_key(api, every_key, monkeypatch):
    with api.server("87") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        api.using(None, lambda model: call(model, request()))
    assert server.requests[0].headers["authorization"] == f"Bearer ambient-{api.prefix}"


def test_anthropics_address_without_v1_is_still_its_own():
    own = PRESETS["anthropic"].base_url
    assert normalise_address("anthropic", own.removesuffix("v1")) == own


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_a_preset_sends_its_key_to_its_own_address(preset, every_key, monkeypatch):
    native = preset.name == "anthropic"
    with Loopback(lambda _: says("87") if native else "87") as server:
        monkeypatch.setitem(PRESETS, preset.name, replace(preset, base_url=server.url))
        assert normalise_address(preset.name, None) == server.url
        assert using(None, lambda model: call(model, request()), preset.name).reply.text == "87"
    expected = (
        {"x-api-key": "ambient-anthropic"} if native else {"authorization": f"Bearer ambient-{preset.name}"}
    )
    carried = {name: value for name, value in server.requests[0].headers.items() if name in KEY_HEADERS}
    assert carried == (expected if preset.key_env else {})


@pytest.mark.parametrize("prefix", PRESETS)
def test_another_address_gets_nothing_from_the_environment(prefix, every_key, monkeypatch):
    for variable in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "ambient")
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "Authorization: Bearer ambient\nX-Team: ambient")
    with Loopback(lambda _: says("87") if prefix == "anthropic" else "87", models=["tiny"]) as server:
        using(server.url, lambda model: call(model, request()), prefix)
        asyncio.run(list_models(prefix, server.url, None))
    assert len(server.requests) == 2
    for seen in server.requests:
        assert not KEY_HEADERS & seen.headers.keys() and "ambient" not in str(seen)


def test_a_redirect_is_not_followed(api):
    with Loopback(lambda _: "87") as elsewhere:
        made, _ = api.ask(plain("", 307, {"Location": f"{elsewhere.url}/chat/completions"}), key=KEY)
    assert elsewhere.requests == [] and elsewhere.url in made.fault


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(api, monkeypatch):
    with Loopback(lambda _: "from the proxy") as proxy:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert api.ask("87", key=KEY)[0].reply.text == "87"


@pytest.mark.parametrize("preset", HOSTED, ids=lambda preset: preset.name)
@pytest.mark.parametrize("key", [None, " "])
def test_a_hosted_preset_with_no_key_is_refused_at_once(preset, key):
    with pytest.raises(UsageError, match=f"{preset.key_env}.*API key field"):
        RemoteModel(preset.name, preset.example_model, None, key)


@pytest.mark.parametrize(
    "url",
    ["http://me:hunter2@127.0.0.1/v1", "http://127.0.0.1/v1?key=hunter2", "hunter2", "http://a:hunter2"],
)
def test_an_address_that_may_hold_a_secret_is_refused_without_repeating_it(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(UsageError, match="OPENAI_BASE_URL") as refused:
        normalise_address("openai", None)
    assert "hunter2" not in str(refused.value)


def test_whitespace_around_a_key_is_dropped(api):
    assert api.ask("87", key=f" {KEY}\r\n")[1].requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("stray", [" ", "\n", "…", "\u200b"])
def test_a_stray_character_inside_a_key_is_refused_without_showing_the_key(stray):
    with pytest.raises(UsageError, match="Copy the key again") as refused:
        RemoteModel("ollama", "tiny", None, f"{KEY}{stray}x")
    assert KEY not in str(refused.value)


@pytest.mark.parametrize("echo", [KEY, f"{KEY[:14]}...", f"{KEY[:10]}*****{KEY[-4:]}", "x " * 186 + KEY])
def test_a_key_echoed_in_an_error_reaches_no_message_flag_log_or_traceback(api, echo, caplog):
    caplog.set_level(logging.DEBUG)
    replies = (
        error(400, f"Unsupported stop_sequences: {echo}"),
        error(500, echo),
        error(401, f"Bad key {echo}"),
    )
    watch = Call()
    with Loopback(in_turn(*replies)) as server, pytest.raises(ModelFault) as fault:
        api.using(server.url, lambda model: model.reply(request(stop=("x",)), watch), key=KEY)
    assert watch.kinds == ["adapted", "retry", "no-access"]
    assert KEY[:10] not in f"{watch} {traceback.format_exception(fault.value)} {caplog.text}"


def test_models_are_named_by_provider_or_else_by_address():
    assert RemoteModel("ollama", "llama3.2:1b", None, None).name == "ollama:llama3.2:1b"
    assert RemoteModel("ollama", "llama3.2", None, None).label == "Ollama · llama3.2"
    assert RemoteModel("anthropic", "x", "http://127.0.0.1:8000/v1", None).label == "127.0.0.1:8000 · x"


@pytest.mark.parametrize(
    ("prefix", "name", "message"), [("olama", "x", "ollama"), ("ollama", " ", "llama3.2")]
)
def test_a_wrong_provider_or_a_missing_name_shows_a_right_one(prefix, name, message):
    with pytest.raises(UsageError, match=message):
        RemoteModel(prefix, name, None, None)


def test_making_a_model_imports_nothing_slow():
    code = (
        "import sys; from playground.models.remote.model import RemoteModel;"
        "RemoteModel('ollama', 'x', None, None); RemoteModel('anthropic', 'x', None, 'k');"
        "assert not {'openai', 'anthropic', 'genai_prices'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])


def test_preparing_makes_no_request(api):
    with Loopback(lambda _: "87") as server:
        info = api.using(server.url, lambda model: model.prepare(lambda *_: None))
    assert (server.requests, info.window, info.exact_counts, info.small) == ([], None, False, False)


def test_anthropics_model_list_is_asked_for_whole():
    with Loopback(str, models=["claude-b", "claude-a"]) as server:
        assert asyncio.run(list_models("anthropic", server.url, KEY)) == ["claude-a", "claude-b"]
    (seen,) = server.requests
    assert (seen.path, seen.headers["x-api-key"]) == ("/v1/models?limit=1000", KEY)
    assert seen.headers["anthropic-version"] == "2023-06-01"


def test_the_model_list_is_sorted_names():
    with Loopback(lambda _: "87", models=["models/b", "models/a"]) as server:
        assert asyncio.run(list_models("gemini", server.url, KEY)) == ["a", "b"]


@pytest.mark.parametrize(
    "models", [None, [], plain("<html></html>"), plain({"data": None}), error(500, "No.")]
)
def test_with_no_model_list_the_name_can_be_typed(models):
    with Loopback(lambda _: "87", models) as server:
        with pytest.raises(UsageError, match="type the name"):
            asyncio.run(list_models("openai", server.url, None))
        assert using(server.url, lambda model: call(model, request())).reply.text == "87"


def test_listing_names_a_dead_server_or_a_wrong_key(api):
    with dead_url() as url, pytest.raises(UsageError, match="Could not connect"):
        asyncio.run(list_models(api.prefix, url, None))
    with Loopback(str, error(401, KEY)) as server, pytest.raises(UsageError, match="rejected") as refused:
        asyncio.run(list_models(api.prefix, server.url, KEY))
    assert KEY not in str(refused.value)
