"""What counts as a secret, and what must be left alone."""

import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage import secrets
from storage.records import Message, ToolCall
from storage.secrets import HIDDEN, hide

KEY = 'Zq7/w+Xk2"mN9pL4vB8rT1yU6'
VALUE = "q8Zr2LmX0vT5nB7c"
SHAPES = [
    prefix + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
    for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "github_pat_", "hf_", "xoxb-", "AIza", "gsk_")
] + ["AKIA" + "QW3RT5YU7IO9PA1S", "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJl"]
FIELDS = [
    '{"api_key": "%s"}',
    "{'Authorization': 'Bearer %s'}",
    "Authorization: Basic %s\r\nHost: a",
    "curl -H 'X-Api-Key: %s' https://example.com",
    '{"name": "x-goog-api-key", "value": "%s"}',
    '{"key": "llm.api_key", "value": {"stringValue": "%s"}}',
    "[(b'x-api-key', b'%s')]",
    '{"x-api-key": ["%s"]}',
    "export STRIPE_SECRET=%s\n",
    "client = OpenAI(api_key='%s')",
    "https://example.com/maps?q=Rome&key=%s&z=3",
    "postgres://app:%s@db.example.com/shop",
    "tool --password %s --verbose",
    "Cookie: theme=dark; session=%s",
    "{\\u0022clientSecret\\u0022:\\u0022%s\\u0022}",
    "POST https://gateway.example.com/%s/v1/chat/completions",
    '{"base_url": "https://gateway.example.com/openai/%s"}',
    "-----BEGIN RSA PRIVATE KEY-----\n%sAAAA\nBBBB==\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    '{"max_tokens": 4096, "token_count": "123456789012", "tokens": "a1b2c3d4e5f6g7h8"}',
    '{"id": "call_Ab3dE5fG7hJ9kL1mN3pQ5rS7", "sha": "9fceb02d0ae598e95dc970b74767f19372d61af8"}',
    '{"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "token": "Hello", "eos_token": "<|im_end|>"}',
    '{"api_key": "test", "password": "${DB_PASSWORD}", "apiKey": "your-api-key-here"}',
    '{"password": {"type": "string"}, "required": ["password", "username_or_email"]}',
    '{"password": "The password of the account", "prior_authorization": "approved", "cookie": "oatmeal"}',
    '{"key": "favourite_colour_2024", "secret": "Santa is Bob"}',
    "Reset your password: open Settings. The secret: patience. A bearer instrument.",
    "def login(password: str, api_key=settings.openai_key2): token = get_token2(password=password)",
    "https://github.com/a/b/commit/9fceb02d0ae598e95dc970b74767f19372d61af8",
    "https://api.example.com/v1/orders/9fceb02d0ae598e95dc9",
    '{"base_url": "https://a1b2c3d4e5f6g7.example.com/openai/deployments/gpt4ominiprod2024/v1"}',
    "task-aB3dE5fG7hJ9kL1mN3pQ5rS7 and the sk-learn-classification-tutorial",
    "https://example.com:8080/@someone",
    '{"errors": {"password": "too short", "old_password": "incorrect", "access_token": "expired"}}',
    '{"token": "internationalization", "auth": "oauth2-client-credentials", "ISSUE_KEY": "SHOP-12345678"}',
    '{"authorization": "PA-2024-00012345", "from_token": "EPjFWdd5AufqSSqeM2qN1xzybapC8G4w"}',
    "Order sk-100234-blue-xl-cotton at https://example.com/search?key=product_category_2024",
    "https://example.com/article/rs-123456789/v1 and https://example.com/api/admissionregistration/v1",
]


def nested(text):
    return [text, json.dumps(text), json.dumps({"text": json.dumps({"text": text})})]


@pytest.mark.parametrize("text", [*(field % VALUE for field in FIELDS), *(f"a\n{one}." for one in SHAPES)])
def test_a_credential_is_hidden_at_any_depth_of_json_which_stays_valid(text):
    secret = next(one for one in (VALUE, *SHAPES) if one in text)
    plain, *wrapped = map(hide, nested(text))
    assert secret not in plain and secrets.MARKER.search(plain) and hide(plain) is plain
    assert wrapped == nested(plain)[1:]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_data_is_left_alone(text):
    secrets.register("test", "ollama", "lm-studio", "not-needed", "password", "12345678", "EMPTY", None)
    text += " A test of ollama and lm-studio: not-needed, EMPTY, 12345678."
    assert [hide(form) for form in nested(text)] == nested(text)


def test_real_traces_hold_nothing_to_hide(public_data):
    files = [file for name in ("traces", "react", "tasks") for file in (public_data / name).rglob("*.*")]
    assert files and not [file for file in files if hide(data := file.read_bytes()) is not data]


@pytest.mark.parametrize(
    "spelling",
    [KEY, json.dumps(KEY)[1:-1], quote(KEY, safe=""), KEY.encode().hex(), KEY[:18], KEY[-18:]],
)
def test_a_held_key_is_hidden_in_its_common_spellings_and_when_cut_short(spelling):
    assert hide(f"({spelling})") == f"({spelling})"
    secrets.register(KEY)
    assert hide(f"({spelling})") == f"({HIDDEN})"


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_held_key_is_hidden_inside_base64(user):
    secrets.register(KEY)
    assert len(hide(base64.b64encode(f"{user}{KEY}".encode()).decode()).replace(HIDDEN, "")) < 10


def test_a_short_password_is_hidden_only_as_a_whole_word():
    secrets.register("hunter2")
    assert hide("hunter2, hunter23") == f"{HIDDEN}, hunter23"


def test_of_settings_only_the_credentials_are_registered():
    kept = {"LOG_LEVEL": "information", "ROOT": "/srv/data2024/a1b2c3d4e5f6", "MODEL": "gpt-4o-mini-2024-07"}
    kept |= {"LLM": "claude-sonnet-4-20250514", "PAGE_ID": "1f2e3d4c5b6a7980", "SECRET_NAME": "shop-prod"}
    gone = {"TEAM_TOKEN": "open-sesame", "OTHER": VALUE, "Authorization": "Bearer abc.def.ghi"}
    secrets.register_settings(kept | gone | {"DB": "postgres://app:pa55%21word@db/shop"})
    assert hide(list(kept.values())) == list(kept.values())
    assert hide(["open-sesame", VALUE, "abc.def.ghi", "pa55!word"]) == [HIDDEN] * 4


def test_of_the_environment_only_what_is_named_like_a_credential_is_registered(monkeypatch):
    monkeypatch.setenv("BUILD_COMMIT", "9fceb02d0ae598e95dc970b7")
    monkeypatch.setenv("WEATHER_KEY", VALUE)
    secrets.register_environment()
    assert hide(f"9fceb02d0ae598e95dc970b7 {VALUE}") == f"9fceb02d0ae598e95dc970b7 {HIDDEN}"


def test_a_value_found_by_its_field_is_hidden_in_the_rest_of_the_record():
    call = ToolCall("login", json.dumps({"password": VALUE}))
    hidden = hide({"said": Message("assistant", f"I use {VALUE}.", (call,)), "password": "red fox jumps"})
    assert VALUE not in str(hidden) and hidden["password"] == HIDDEN


def test_only_a_credential_that_a_tool_returned_can_be_revealed():
    secrets.register(KEY)
    result = secrets.hide_reversibly(json.dumps({"access_token": VALUE, "api_key": KEY}))
    assert VALUE not in result and hide(result) is result
    assert json.loads(secrets.reveal(result)) == {"access_token": VALUE, "api_key": HIDDEN}


def test_a_url_is_restored_only_for_the_host_that_it_was_given_for():
    secrets.register_url(url := f"https://a.example.com/{VALUE}/v1")
    stored = hide(url)
    assert VALUE not in stored and secrets.reveal_url(stored) == url
    assert VALUE not in secrets.reveal_url(stored.replace("//a.", "//b."))


PIECES = st.sampled_from(
    [
        *"\"'\\:=,{}[] \n/@",
        "password",
        "api_key",
        "token",
        "Bearer ",
        "Cookie",
        "://",
        VALUE,
        KEY,
        KEY[:17],
        "é",
    ]
)
TEXTS = st.lists(PIECES, max_size=12).map("".join)


@given(st.recursive(TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)))
def test_hiding_never_breaks_json_and_never_leaves_a_held_key(value):
    secrets.register(KEY)
    for escaped in (True, False):
        hidden = hide(json.dumps(value, ensure_ascii=escaped))
        assert type(json.loads(hidden)) is type(value) and KEY[-14:] not in hidden


@given(TEXTS)
def test_the_quick_test_misses_nothing(text):
    assert secrets.may_hold_secret(text) or not list(secrets.patterns.find(text))


@pytest.mark.parametrize("value", ["n0t4you", "nu7meg42", "nul1ify9", "null4you", "hunter22"])
def test_the_quick_test_passes_over_null_but_no_value_that_starts_like_it(value):
    assert not secrets.may_hold_secret('{"base_url": null, "password": null, "seed": 0}')
    assert hide(f"password: {value}") == "password: [key hidden]"
