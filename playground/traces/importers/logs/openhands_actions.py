"""Reads OpenHands' events from before its SDK, each of which is an `action` or an `observation`."""

from collections import defaultdict

from playground.models.usage import response_usage
from playground.parsing.loose_json import Record, as_text, first, number, record, records, text_at, timestamp
from playground.parsing.messages import parse_reply, parse_tools
from playground.traces.importers import common
from playground.traces.importers.logs.session import Agent, Session
from playground.traces.log_file import LogFile
from storage.records import Message, ToolCall, ToolSchema

_IDLE_ACTIONS = {"null", "change_agent_state", "recall", "condensation_request", "loop_recovery"}
_RECALLED = ("repo_instructions", "additional_agent_instructions", "conversation_instructions")
_RESPONSE, _CALL_ID = "tool_call_metadata.model_response", "tool_call_metadata.tool_call_id"


def is_event(event: Record) -> bool:
    named = isinstance(event.get("action"), str) and "args" in event
    observed = isinstance(event.get("observation"), str) and ("extras" in event or "content" in event)
    return (named or observed) and event.get("source") in ("user", "agent", "environment")


def read(session: Session, events: list[Record], file: LogFile) -> None:
    reader = _Reader(session, events)
    for event in events:
        if is_event(event):
            reader.add(event)
        else:
            file.skip_unknown(text_at(event, "kind"))


class _Reader:
    def __init__(self, session: Session, events: list[Record]) -> None:
        self._session = session
        self._agents = [session.main]
        """The agent at work is last, after those that delegated to it."""
        self._delegations: list[str] = []
        self._actions: dict[str, list[Record]] = defaultdict(list)
        """By the id of the response that asked for them."""
        self._calls: dict[str, str] = {}
        """The id of each action's tool call, by the action's id."""
        self._places: dict[str, tuple[Agent, range]] = {}
        self._tools: tuple[ToolSchema, ...] = ()
        for event in events:
            if event.get("action") and (response := text_at(event, f"{_RESPONSE}.id")):
                self._actions[response].append(event)
        models = {text_at(event, f"{_RESPONSE}.model") for event in events} - {""}
        self._only_model = models.pop() if len(models) == 1 else ""
        """A plain message does not say which model wrote it."""

    def add(self, event: Record) -> None:
        id, at = text_at(event, "id"), timestamp(event, "timestamp")
        if event.get("observation") == "delegate" and self._delegations:
            self._agents.pop()
            self._calls[id] = self._delegations.pop()
        agent = self._agents[-1]
        start = agent.last_position + 1
        if isinstance(event.get("action"), str):
            self._action(agent, event, id, at)
        else:
            self._observation(agent, event, id, at)
        self._places[id] = agent, range(start, agent.last_position + 1)

    def _action(self, agent: Agent, event: Record, id: str, at: float | None) -> None:
        action, given = event["action"], record(event.get("args"))
        text = text_at(given, "content") + "\n[image]" * bool(given.get("image_urls"))
        if action in _IDLE_ACTIONS:
            return
        if action == "system":
            self._tools = parse_tools(given.get("tools"))
            agent.add_message("system", text, at, event)
        elif action == "condensation":
            self._condense(agent, event, given, at)
        elif event["source"] != "agent":
            if is_task := action == "message" and event["source"] == "user":
                agent.start_turn(text)
            agent.add_message("user", text or text_at(event, "message"), at, event, is_task)
        else:
            self._reply(agent, event, id, at)
            call = agent.open_call(self._calls.get(id, ""))
            if call and action == "finish":
                said = text_at(given, "final_thought", "outputs.content") or text_at(event, "message")
                agent.add_result(call.call_id, said, at)
                agent.last_words = said or agent.last_words
            elif call and action == "delegate":
                self._delegations.append(call.call_id)
                self._agents.append(
                    self._session.subagent(text_at(given, "agent") or "Subagent", call.id, id)
                )
                self._agents[-1].add_message(
                    "user", text_at(given, "inputs.task", "inputs"), at, is_task=True
                )

    def _reply(self, agent: Agent, event: Record, id: str, at: float | None) -> None:
        """Adds the model call behind an action. One response can lead to several actions."""
        response, given = record(first(event, _RESPONSE)), record(event.get("args"))
        self._calls[id] = text_at(event, _CALL_ID) or f"call-{id}"
        if agent.open_call(self._calls[id]):
            return
        if not (reply := parse_reply(response) if response else None):
            if event["action"] == "message":
                reply = Message("assistant", text_at(given, "content"))
            else:
                arguments = {key: value for key, value in given.items() if key != "thought"}
                name = text_at(event, "tool_call_metadata.function_name", "action")
                call = ToolCall(name, as_text(arguments), self._calls[id])
                reply = Message("assistant", text_at(given, "thought"), (call,))
        model = text_at(response, "model") or self._only_model
        agent.add_reply(
            *(f"event-{id}", reply, model, at, self._actions.get(text_at(response, "id"), [event])),
            usage=response_usage(response, model),
            tools=self._tools,
            early_end=common.early_finish_reason(response),
        )

    def _observation(self, agent: Agent, event: Record, id: str, at: float | None) -> None:
        kind, extras = event["observation"], record(event.get("extras"))
        text = text_at(extras, "formatted_output_and_error") or text_at(event, "content")
        call_id = (
            text_at(event, _CALL_ID) or self._calls.get(id) or self._calls.get(text_at(event, "cause"), "")
        )
        if kind == "agent_state_changed":
            if extras.get("agent_state") == "error":
                agent.fail(f"event-{id}", text_at(extras, "reason") or text, at, event)
        elif kind == "recall":
            known = (text_at(one, "content") for one in records(extras.get("microagent_knowledge")))
            texts = [*(text_at(extras, key) for key in _RECALLED), *known]
            agent.add_message("user", "\n\n".join(filter(None, texts)), at, event)
        elif kind != "null" and (agent.open_call(call_id) or first(event, _CALL_ID)):
            # An exit code of -1 says that the command is still running.
            exited = (number(extras, "metadata.exit_code", "exit_code") or 0) > 0
            failed = exited or kind in ("error", "user_rejected") or extras.get("error") is True
            tool = text_at(event, "tool_call_metadata.function_name")
            agent.add_result(call_id, text, at, event, failed or text.startswith("ERROR:"), tool)
        elif kind != "null":
            agent.add_message("user", text, at, event)

    def _condense(self, agent: Agent, event: Record, given: Record, at: float | None) -> None:
        if isinstance(listed := given.get("forgotten_event_ids"), list):
            ids = list(map(as_text, listed))
        else:
            low, high = (number(given, f"forgotten_events_{end}_id") or 0 for end in ("start", "end"))
            ids = [id for id in self._places if id.isdecimal() and low <= int(id) <= high]
        places = (self._places[id] for id in ids if id in self._places)
        gone = {position for owner, positions in places if owner is agent for position in positions}
        agent.condense(f"event-{text_at(event, 'id')}", text_at(given, "summary"), gone, at, event)
