"""What is stored: frozen records, and the one JSON codec for them."""

from storage.records.codec import changed, decode, digest, encode, storable
from storage.records.details import (
    ApprovalDetail,
    Decision,
    Detail,
    Hit,
    LookupDetail,
    ModelDetail,
    Node,
    NoteDetail,
    OtherDetail,
    Plan,
    SpanDetail,
    ToolDetail,
)
from storage.records.messages import Entry, Message, Part, StandIn, ToolCall, ToolSchema, toolset_digest
from storage.records.models import ModelInfo, Sampling, Shape, Usage, Wire
from storage.records.ranges import Ranges, from_ranges, to_ranges
from storage.records.runs import Fork, Origin, Question, Run, RunStatus, RunTool, Trace
from storage.records.steps import Flag, Step, StepStatus

__all__ = [
    "ApprovalDetail",
    "Decision",
    "Detail",
    "Entry",
    "Flag",
    "Fork",
    "Hit",
    "LookupDetail",
    "Message",
    "ModelDetail",
    "ModelInfo",
    "Node",
    "NoteDetail",
    "Origin",
    "OtherDetail",
    "Part",
    "Plan",
    "Question",
    "Ranges",
    "Run",
    "RunStatus",
    "RunTool",
    "Sampling",
    "Shape",
    "SpanDetail",
    "StandIn",
    "Step",
    "StepStatus",
    "ToolCall",
    "ToolDetail",
    "ToolSchema",
    "Trace",
    "Usage",
    "Wire",
    "changed",
    "decode",
    "digest",
    "encode",
    "from_ranges",
    "storable",
    "to_ranges",
    "toolset_digest",
]
