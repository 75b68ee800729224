"""Errors, sorted by who can mend them. Those that end a run carry its `status` and `end_reason`."""

from storage.records import EndReason, InvalidCall, LimitName, RunStatus

ON_REQUEST = "Stopped on request."
NO_ACCESS = "no-access"
"""The kind of flag on a model call whose key or account was refused."""


class UsageError(ValueError):
    """The person asked for something that cannot be done. No run is stored."""


class OutdatedRun(UsageError):
    """A stored run's steps cannot be reused, because today's code would not make the same requests."""

    reason = (
        "The prompts, tools or strategy have changed since this run was made, so its steps cannot be reused. "
        "It can still be read, compared and exported."
    )

    def __init__(self, run_id: str, difference: str) -> None:
        super().__init__(f"{self.reason}\n{difference}\n{self.advice(run_id)}")
        self.difference = difference

    @staticmethod
    def advice(run_id: str) -> str:
        return f"Run it again, and go on from the new run: agent-playground again {run_id}"


class ToolError(Exception):
    """A tool could not do what the model asked. The model reads the message and carries on."""

    invalid: InvalidCall | None = None


class UnknownTool(ToolError):
    """The model called a tool that it does not have."""

    invalid = "unknown-tool"


class InvalidArguments(ToolError):
    """The arguments of a call are not JSON, or do not fit the tool's schema."""

    invalid = "bad-arguments"


class AgentFailure(Exception):
    """One agent got nowhere. A strategy may catch this and try another way; otherwise it ends the run."""

    status: RunStatus = "failed"
    end_reason: EndReason = "agent"


class Stuck(AgentFailure):
    """The agent repeated a call after being told not to."""

    status = "stopped"


class GaveUp(AgentFailure):
    """The strategy used up its rounds."""

    status = "stopped"


class RunEnded(BaseException):
    """Ends the whole run. Not an Exception, so that a strategy's `except Exception` cannot swallow it."""

    status: RunStatus = "failed"
    end_reason: EndReason = "fault"


class ModelFault(RunEnded):
    """The provider or the local engine failed. The message says what to change."""


class BudgetTooSmall(RunEnded):
    """Not even the fixed part of a prompt fits the budget."""

    end_reason = "budget"


class LimitReached(RunEnded):
    """The run reached one of its limits. `tokens_needed` is the prompt that the token limit refused."""

    status = "stopped"
    end_reason = "limit"

    def __init__(self, message: str, limit: LimitName, tokens_needed: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit
        self.tokens_needed = tokens_needed


class InDoubt(RunEnded):
    """An irreversible call may have been made, and there is nobody to ask."""

    status = "stopped"
    end_reason = "in-doubt"


class Diverged(RunEnded):
    """A run asked for something other than what its record holds."""

    end_reason = "diverged"


class EndOfRecord(RunEnded):
    """A replay reached the place where its source stopped or failed."""
