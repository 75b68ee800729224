"""The routes that import and export runs, and the public endpoints for OTLP and scores."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, TypedDict

from fastapi import APIRouter, Body, Header, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.concurrency import run_in_threadpool

from playground.errors import UsageError
from playground.traces import limits
from playground.traces.exporters import EXPORTS, export, runs_to_export
from playground.traces.exporters.training import left_out
from playground.traces.import_file import FORMATS, Progress, import_file
from playground.traces.import_folder import import_path
from playground.traces.otlp import wire
from playground.traces.otlp.receiver import Receiver
from playground.traces.scores import store_scores
from playground.traces.usual_folders import from_home, usual_folders
from playground.ui.routes import Empty, inspector_router
from playground.ui.routes.uploads import Stage, stream_stages
from storage import Store, StoreError
from storage.database import explain_storage_error
from storage.records import storable

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BYTES = 64_000_000
"""The largest OTLP request, after decompression."""
_RPC_CODES = {400: 3, 413: 8, 415: 3, 503: 14}


class ImportFormat(TypedDict):
    label: str
    how: str


class ExportFormat(TypedDict):
    name: str
    label: str
    suffix: str


class LogFolder(TypedDict):
    label: str
    path: str
    found: bool


class FormatsView(TypedDict):
    folders: list[LogFolder]
    sources: list[ImportFormat]
    exports: list[ExportFormat]
    password: bool


class ExportNote(TypedDict):
    note: str


def import_export_routes(store: Store, password: bool) -> APIRouter:
    router = inspector_router("/exchange")
    # A server with a password is used by others, who must not reach its owner's logs.
    folders = {} if password else usual_folders()

    @router.get("")
    def formats() -> FormatsView:
        return {
            "folders": [
                {"label": label, "path": from_home(path), "found": path.is_dir()}
                for label, path in folders.items()
            ],
            "sources": [{"label": source.label, "how": source.how} for source in FORMATS],
            "exports": [
                {"name": name, "label": one.label, "suffix": one.suffix} for name, one in EXPORTS.items()
            ],
            "password": password,
        }

    @router.get("/check")
    def check(name: str, size: int) -> Empty:
        limits.check_size(name, size)
        return {}

    @router.post("/import")
    async def import_runs(
        request: Request, content_length: Annotated[int, Header()], name: str
    ) -> StreamingResponse:
        limits.check_size(name, content_length)
        return stream_stages(_stages(import_file(store, name, await request.body())))

    @router.post("/import-folder")
    def import_folder(label: str) -> StreamingResponse:
        """Import a coding agent's logs from its usual folder. The page never gives a path."""
        if label not in folders or not folders[label].is_dir():
            raise UsageError("This server has no such folder of logs to import.")
        return stream_stages(_stages(import_path(store, folders[label], only=label)))

    @router.post("/left-out")
    def count_left_out(format: str, ids: Annotated[list[str], Body(min_length=1)]) -> ExportNote:
        """Say how many of the runs an export in this format would leave out."""
        return {"note": left_out(len(runs_to_export(store, format, ids)), len(ids))}

    @router.post("/export")
    def export_runs(format: str, ids: Annotated[list[str], Body(min_length=1)]) -> Response:
        return Response(export(store, format, ids), media_type="application/octet-stream")

    return router


def _stages(reports: Iterator[Progress]) -> Iterator[Stage]:
    try:
        for report in reports:
            stage: Stage = {"activity": report.phrase, "progress": report.share}
            if result := report.result:
                stage |= {"done": True, "runs": result.stored, "refused": result.refused}
            yield stage
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}.") from error


class _Refusal(Exception):
    """An OTLP request that is answered with this HTTP status and message."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


def otlp_routes(store: Store) -> APIRouter:
    router = APIRouter()
    receiver = Receiver(store, live=True)

    @router.post("/v1/traces")
    async def traces(request: Request) -> Response:
        media_type = _media_type(request)
        try:
            if media_type not in (PROTOBUF, JSON):
                raise _Refusal(415, f"The Content-Type must be {PROTOBUF} or {JSON}.")
            return _reply(
                200,
                await run_in_threadpool(_store_spans, receiver, media_type, await _body(request)),
                media_type,
            )
        except _Refusal as refusal:
            status = Status(code=_RPC_CODES[refusal.status], message=storable(refusal.message))
            return _reply(refusal.status, status, media_type)

    @router.post("/v1/scores")
    async def scores(request: Request) -> JSONResponse:
        try:
            if _media_type(request) != JSON:
                raise _Refusal(415, f"The Content-Type must be {JSON}.")
            body = await _body(request, "Send fewer scores at once.")
        except _Refusal as refusal:
            return JSONResponse({"error": refusal.message}, refusal.status)
        receipt = await run_in_threadpool(lambda: store_scores(store, _parse_json(body)))
        if receipt.refused and not receipt.accepted:
            return JSONResponse(asdict(receipt) | {"error": receipt.refused[0]["error"]}, 400)
        return JSONResponse(asdict(receipt))

    return router


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _body(request: Request, advice: str = "Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE.") -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise _Refusal(415, f"The Content-Encoding {encoding!r} is not read. Use gzip, or none.")
    too_large = _Refusal(413, f"A request may hold {MAX_BYTES // 10**6} MB, unpacked. {advice}")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large
    if encoding == "identity":
        return bytes(body)
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        unpacked = await run_in_threadpool(unpacker.decompress, body, MAX_BYTES + 1)
    except zlib.error as error:
        raise _Refusal(400, f"The body is not {encoding}: {error}.") from None
    if len(unpacked) > MAX_BYTES:
        raise too_large
    if not unpacker.eof or unpacker.unused_data:
        raise _Refusal(400, f"The body is not one whole {encoding} stream.")
    return unpacked


def _store_spans(receiver: Receiver, media_type: str, body: bytes) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()

    def refuse(count: int, cause: str) -> None:
        response.partial_success.rejected_spans += count
        response.partial_success.error_message = cause

    try:
        receiver.take(
            wire.from_protobuf(body) if media_type == PROTOBUF else wire.from_json(_parse_json(body)), refuse
        )
    except UsageError as error:
        raise _Refusal(400, str(error)) from None
    except (sqlite3.DatabaseError, StoreError) as error:
        raise _Refusal(
            503, explain_storage_error(error) or f"The spans could not be stored: {error}"
        ) from None
    return response


def _parse_json(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The body is not JSON: {error}.") from None


def _reply(status: int, message: Message, media_type: str) -> Response:
    if media_type == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(json.dumps(MessageToDict(message)), status, media_type=JSON)
