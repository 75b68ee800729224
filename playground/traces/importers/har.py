"""HAR recordings of calls to Chat Completions, Responses, Anthropic's Messages and Gemini.

A file is one run. Headers, cookies and queries hold keys, so none of them is kept.
"""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from playground.models.remote import errors
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Events
from playground.models.usage import response_usage
from playground.parsing.loose_json import (
    Record,
    amount,
    as_text,
    count,
    first,
    parse,
    parsed,
    record,
    records,
    string,
    text_at,
    timestamp,
)
from playground.parsing.messages import Turn, parse_tools, parse_turns
from playground.recorder.apis import APIS
from playground.recorder.apis.common import Api, Piece
from playground.recorder.replies import MAX_ERROR_CHARACTERS, reply_pieces
from playground.recorder.requests import AgentRequest, RequestReader
from playground.traces import limits
from playground.traces.archives import Unpacker
from playground.traces.importers import common
from playground.traces.log_file import LogFile
from playground.traces.records import ImportedTrace, Span
from storage.secrets import Redactor, hide_url

LABEL = "HAR"
_WITH_BODIES = "Save the recording with its content."
_UNSEEN_HISTORY = "The provider held the start of this prompt, from a call that is not in the recording."
_HOSTED_CLAUDE = (":rawPredict", ":streamRawPredict", "/invoke")
"""How the paths of Vertex AI and Bedrock end."""
_GEMINI = re.compile(r"(?:/models/([^/:]+))?:(?:streamG|g)enerateContent$")


def claims(item: object) -> bool:
    return isinstance(first(item, "log.entries"), list)


def read(items: Sequence[object], file: LogFile) -> Iterator[ImportedTrace]:
    for item in items:
        if not claims(item):
            file.skip_unknown()
            continue
        recording = _Recording()
        # Polly.js sorts its entries by a hash.
        entries = sorted(
            records(first(item, "log.entries")), key=lambda e: timestamp(e, "startedDateTime") or 0
        )
        for entry in entries:
            if not recording.add(entry):
                file.skip("request to another API")
        if spans := tuple(recording.spans.values()):
            limits.check_records(len(spans), "calls")
            limits.check_sent(sum(len(span.prompt) for span in spans))
            yield ImportedTrace(spans[0].id, LABEL, spans, name=text_at(item, "log._recordingName"))


class _Recording:
    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        self._requests, self._redactor, self._unpacker = RequestReader(), Redactor(), Unpacker()
        self._unanswered: dict[str, list[str]] = {}
        """The tool spans that have no result yet, by their calls' ids."""

    def add(self, entry: Record) -> bool:
        """Adds an entry's call and the tool calls in its reply. Returns whether it is a model call."""
        sent, received = record(entry.get("request")), record(entry.get("response"))
        url = re.sub(r"(?<=//)[^/]*@|[?#].*", "", text_at(sent, "url")).rstrip("/")
        api, gemini = _api_at(url), _GEMINI.search(url)
        if text_at(sent, "method").upper() != "POST" or not (api or gemini):
            return False
        self._redactor.hide(_headers(sent))  # So that a key is known where an error quotes it.
        asked = self._body(record(sent.get("postData")), sent)
        answered = self._body(record(received.get("content")), received)
        status = count(received, "status") or 0
        if not api:
            self._add_gemini(entry, url, status, asked, answered, (gemini and gemini[1]) or "")
            return True
        request = self._request(api, asked)
        body, error = _response(api, answered, status)
        pieces = [] if error and status >= 300 else reply_pieces(api, body)
        asks = first(request.fields, "model", "anthropic_version") or "/deployments/" in url
        if not ((asks and request.messages) or any(piece.items for piece in pieces) or api.name == "chat"):
            return False  # Many other services have a path that ends in /messages.
        request.step = self._add_call(
            *(entry, request.text, request.pieces, pieces),
            {"url": hide_url(url), "status": status, "request": request.fields, "response": body},
            _UNSEEN_HISTORY * request.incomplete,
            error=error or None,
            model=text_at(body, "model") or text_at(request.fields, "model"),
            prompt=request.messages,
            tools=request.tools,
            sampling=api.sampling(request.fields, 0.0),
            early_end=common.early_finish_reason(api.finish_reason(body)),
        )
        self._requests.remember(request, body, pieces)
        return True

    def _add_gemini(
        self, entry: Record, url: str, status: int, asked: bytes, answered: bytes, model: str
    ) -> None:
        whole = record(parsed(text := asked.decode(errors="replace")))
        request = record(whole.get("request")) or whole  # Gemini CLI's own service wraps both bodies.
        body, error = _gemini_response(answered, status)
        turns = parse_turns(request)
        self._add_call(
            *(entry, text, turns, [] if error and status >= 300 else parse_turns(body)),
            {"url": hide_url(url), "status": status, "request": whole, "response": body},
            error=error or None,
            model=text_at(body, "modelVersion") or model or text_at(whole, "model"),
            prompt=tuple(turn.message for turn in turns),
            tools=parse_tools(request),
            sampling=common.parse_sampling(request.get("generationConfig")),
            early_end=common.early_finish_reason(body),
        )

    def _add_call(
        self,
        entry: Record,
        asked: object,
        sent: Sequence[Piece | Turn],
        received: Sequence[Piece | Turn],
        original: Record,
        gap: str = "",
        **fields: Any,
    ) -> str:
        """Adds the spans of a model call and of its tool calls, and returns the id of the first."""
        id = common.run_id(LABEL, entry.get("startedDateTime"), asked)
        while id in self.spans:
            id = common.run_id(id)
        started, reply = timestamp(entry, "startedDateTime"), received[0].message if received else None
        self._take_results(sent)
        self.spans[id] = Span(
            *(id, fields["model"] or "model", "model", None, started),
            ended=started and started + (amount(entry, "time") or 0) / 1000,
            reply=reply,
            usage=response_usage(original["response"], fields["model"]),
            response_id=text_at(original["response"], "id", "responseId"),
            gap=gap or common.describe_gap(fields["prompt"], bool(reply or fields["error"]), _WITH_BODIES),
            original=common.encode_original(original),
            **fields,
        )
        for place, call in enumerate(reply.calls if reply else ()):
            tool = Span(f"{id}.{place}", call.name, "tool", input=call.arguments, call_id=call.id)
            self.spans[tool.id] = tool
            self._unanswered.setdefault(call.id, []).append(tool.id)
        self._take_results(received)
        return id

    def _request(self, api: Api, body: bytes) -> AgentRequest:
        try:
            return (
                self._requests.read(api, body)
                if isinstance(parsed(body.decode()), dict)
                else AgentRequest(api)
            )
        except ValueError:
            return AgentRequest(api)

    def _take_results(self, pieces: Sequence[Piece | Turn]) -> None:
        """Gives tool spans the results that follow the last reply among these messages."""
        replies = [place for place, piece in enumerate(pieces) if piece.message.role == "assistant"]
        for piece in pieces[max(replies, default=0) :]:
            message = piece.message
            # Gemini's calls often have no id, though a client may give their results one.
            waiting = self._unanswered.get(message.call_id) or self._unanswered.get("")
            if message.role == "tool" and waiting:
                span, error = self.spans[waiting.pop(0)], message.content or "The tool reported an error."
                self.spans[span.id] = replace(
                    span, output=message.content, error=error if piece.failed else None
                )

    def _body(self, content: Record, message: Record) -> bytes:
        """Returns a body unpacked, with the keys of the headers hidden in it."""
        text = string(content.get("text"))
        data = text.encode(errors="replace")
        if content.get("_isBinary") or first(content, "encoding", "_encoding") == "base64":
            # Polly.js writes an array of chunks: in base64, or in hex before version 6.
            chunks = parse(text) if text.startswith("[") else [text]
            decode = bytes.fromhex if content.get("_isBinary") else base64.b64decode
            try:
                data = b"".join(decode(as_text(chunk)) for chunk in chunks or ())
            except ValueError:
                return b""
            data = self._unpacker.http_body(data, _headers(message).get("content-encoding", ""))
        return (
            self._redactor.hide(data) if any(key.encode() in data for key in self._redactor.found) else data
        )


def _headers(message: Record) -> dict[str, str]:
    return {text_at(one, "name").lower(): text_at(one, "value") for one in records(message.get("headers"))}


def _api_at(url: str) -> Api | None:
    if url.endswith(_HOSTED_CLAUDE) and "anthropic" in url:
        return APIS["anthropic"]
    return next((api for api in APIS.values() if url.endswith(api.path)), None)


def _response(api: Api, data: bytes, status: int) -> tuple[Record, str]:
    """Returns a response, put together if it was streamed, and its error if it has one."""
    if isinstance(body := parsed(text := data.decode("utf-8-sig", errors="replace")), dict) or status >= 300:
        failed = status >= 300 or body.get("error")
        return record(body), _error(errors.from_error(body).said, status) if failed else ""
    if not data:
        return {}, "" if status else "The request got no response."
    events, assembler = Events(), api.assembler(lambda _: None)
    try:
        for event in events.feed(text.encode() + b"\n"):
            if event.get("error") or event.get("type") == "error":
                raise errors.from_error(event)
            assembler.take(event)
    except Fault as fault:
        return assembler.body(), _error(fault.said, status)
    body = assembler.body()
    if body.get("error"):
        return body, _error(errors.from_error(body).said, status)
    if not any(piece.message.content or piece.message.calls for piece in reply_pieces(api, body)):
        return body if assembler.ended else {}, ""
    return body, "" if assembler.ended or api.finish_reason(body) else "The reply broke off."


def _gemini_response(data: bytes, status: int) -> tuple[Record, str]:
    """As `_response`. A stream is events or an array, whose pieces add parts and repeat the other fields."""
    text = data.decode("utf-8-sig", errors="replace")
    lines = (line.removeprefix("data:") for line in text.split("\n") if line.startswith("data:"))
    chunks = whole if isinstance(whole := parsed(text), list) else [whole, *map(parsed, lines)]
    body: Record = {}
    parts: list[Record] = []
    for chunk in records(chunks):
        body |= (chunk := record(chunk.get("response")) or chunk)
        for candidate in records(chunk.get("candidates"))[:1]:
            parts += records(first(candidate, "content.parts"))
            body["candidates"] = [candidate | {"content": {"role": "model", "parts": parts}}]
    if status >= 300 or body.get("error"):
        return body, _error(errors.from_error(body).said, status)
    return body, "" if status or data else "The request got no response."


def _error(said: str, status: int) -> str:
    code = f" ({status})" * (status >= 300)
    return as_text(f"The provider answered with an error{code}. {said[:MAX_ERROR_CHARACTERS]}".strip())
