"""Options that several strategies have."""

from typing import Annotated, Any

from pydantic import Field


def only_if(option: str, value: str | bool) -> dict[str, Any]:
    """As a field's `json_schema_extra`: the form shows it only while another option has this value."""
    return {"only_if": [option, value]}


Retries = Annotated[
    int, Field(ge=0, le=10, title="Retries", description="After a reply that cannot be used.")
]
Examples = Annotated[bool, Field(title="Worked examples", description="Shown to local models only.")]
Temperature = Annotated[
    float, Field(ge=0, le=2, title="Temperature of the samples", description="At 0 they would all be alike.")
]
Actions = Annotated[int, Field(ge=1, le=100, title="Max actions in a row")]
Reflect = Annotated[
    bool,
    Field(
        title="Reflect when stuck",
        description="After a repeat or two errors, a step reconsiders the approach.",
    ),
]
AnswerKey = Annotated[
    bool,
    Field(
        title="Judge by the expected answer",
        description="As in the paper, the agent is told right or wrong. The run is marked for it.",
    ),
]
