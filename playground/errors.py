"""Errors, sorted by who can mend them."""

from storage.records import RunStatus

ON_REQUEST = "Stopped on request."
NO_ACCESS = "no-access"
"""The kind of flag on a model call whose key or account was refused."""


class UsageError(ValueError):
    """The person asked for something that cannot be done. No run is stored."""


class ToolError(Exception):
    """A tool could not do what the model asked. The model reads the message and carries on."""


class AgentFailure(Exception):
    """One agent got nowhere. A strategy may catch this and try another way; otherwise it ends the run."""

    status: RunStatus = "failed"


class Stuck(AgentFailure):
    """It repeated a call after being told not to."""

    status = "stopped"


class GaveUp(AgentFailure):
    """It used up its rounds."""

    status = "stopped"


class RunEnded(BaseException):
    """Ends the whole run. Not an Exception, so that a strategy's `except Exception` cannot swallow it."""

    status: RunStatus = "failed"


class ModelFault(RunEnded):
    """The provider or the local engine failed. The message says what to change."""


class BudgetTooSmall(RunEnded):
    """Not even the fixed part of a prompt fits."""


class LimitReached(RunEnded):
    status = "stopped"


class InDoubt(RunEnded):
    """An irreversible call may have been made, and there is nobody to ask."""

    status = "stopped"


class Diverged(RunEnded):
    """A run asked for something other than what its record holds."""


class EndOfRecord(RunEnded):
    """A replay reached the place where its source stopped or failed."""
