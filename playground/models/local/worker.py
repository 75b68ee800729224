"""The child process that holds one model in llama.cpp's server.

Loading cannot be interrupted from Python, and a bad file can crash the library, so it lives in a process
that can be killed. It takes the file and the context size as arguments, and answers with its address.
"""

import os
import secrets
import sys
import threading
from typing import Any

import psutil

from playground.jobs.worker_pipe import attach

PROMPT_CACHE_MIB = 512
"""Room for earlier prompts, so that agents that take turns need not each have theirs read again."""
CPU_BATCH = 64
"""The server notices a cancelled call only between batches, and on a CPU larger ones are no faster."""


def start_server(file: str, context_tokens: int, key: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = file
    params.n_ctx, params.n_parallel, params.cache_ram_mib = context_tokens, 1, PROMPT_CACHE_MIB
    params.hostnames, params.api_keys = ["127.0.0.1"], [key]
    params.ui = params.endpoint_slots = params.warmup = params.prefill_assistant = False
    params.offline = True
    cpu = xllamacpp.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_CPU
    # With a GPU, the defaults put as many layers on it as fit.
    if all(device["type"] == cpu for device in xllamacpp.get_device_info()):
        params.n_batch = params.n_ubatch = CPU_BATCH
        params.fit_params = False
        # The weights are rearranged for the CPU as they load, so a mapped file would hold them twice.
        params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    return xllamacpp.Server(params)


def _threads() -> int:
    """Returns OMP_NUM_THREADS, or else the physical cores that we may use. More would wait on each other."""
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(chosen):
        return int(chosen)
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores


def main() -> None:
    send, _ = attach()
    key = secrets.token_urlsafe()
    try:
        server = start_server(sys.argv[1], int(sys.argv[2]), key)
    except Exception as error:
        send(error=(str(error).strip() or type(error).__name__).splitlines()[0])
        os._exit(0)
    send(address=server.listening_address, key=key)
    threading.Event().wait()  # `attach` ends the process when its parent goes.


if __name__ == "__main__":
    main()
