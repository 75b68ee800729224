"""The child process that downloads, converts and runs a model.

None of this can be interrupted from Python and the engine never gives memory back, so it lives in a
process that can be killed. It takes one command on its command line and answers in JSON lines.
"""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from playground.jobs.worker_pipe import Requests, Send, attach

FILES = ["config.json", "generation_config.json", "tokenizer*.json", "chat_template.*", "model*.safetensors*"]


def survey(send: Send, hub_id: str) -> None:
    from huggingface_hub import snapshot_download

    files = snapshot_download(hub_id, allow_patterns=FILES, dry_run=True)
    send(files={file.filename: file.file_size for file in files})


def download(send: Send, hub_id: str, folder: str) -> None:
    from huggingface_hub import snapshot_download

    snapshot_download(hub_id, allow_patterns=FILES, local_dir=folder)
    send(done=True)


def convert(send: Send, source: str, target: str, quantisation: str) -> None:
    from mistralrs import ModelDType, Runner, Which

    which = Which.Plain(source, dtype=ModelDType.BF16, write_uqff=str(Path(target, "model.uqff")))
    Runner(which, in_situ_quant=quantisation)
    send(done=True)


def serve(send: Send, folder: str, requests: Requests) -> None:
    from mistralrs import ChatCompletionRequest, ModelDType, Runner, Which

    shards = sorted(path.name for path in Path(folder).glob("*.uqff"))
    # On a CPU, F32 between the quantised layers is faster than BF16 and takes no more memory.
    runner = Runner(Which.Plain(folder, from_uqff=shards, dtype=ModelDType.F32), max_seqs=1)
    _release_mapped_weights()
    send(memory=_memory())
    while True:
        fields = requests.get()
        padding = fields.pop("abandon_at", None)
        request = ChatCompletionRequest(model="default", stream=True, **fields)
        finish, usage = None, None
        for chunk in runner.send_chat_completion_request(request):
            if text := chunk.choices[0].delta.content:
                if padding and padding in text:
                    finish = "stop"
                    break
                send(delta=text)
            finish, usage = chunk.choices[0].finish_reason or finish, chunk.usage or usage
        send(finish=finish, usage=usage and [usage.prompt_tokens, usage.completion_tokens], memory=_memory())


def _memory() -> int:
    """Returns resident bytes, after glibc has released free memory: 700 MB after a long prompt."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return int(psutil.Process().memory_info().rss)


def _release_mapped_weights() -> None:
    """Frees the mapped pages of the weights file, about 1 GB, which the engine has already copied."""
    if sys.platform == "linux":
        dont_need = 4
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            if line.endswith(".uqff"):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), dont_need)


def main() -> None:
    send, requests = attach()
    commands: dict[str, Callable[..., None]] = {
        "survey": survey,
        "download": download,
        "convert": convert,
        "serve": lambda send, folder: serve(send, folder, requests),
    }
    try:
        commands[sys.argv[1]](send, *sys.argv[2:])
    except BaseException as error:  # A panic in the engine is not an Exception.
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        send(error=(str(cause).strip() or type(cause).__name__).splitlines()[0], status=status)
    os._exit(0)


if __name__ == "__main__":
    main()
