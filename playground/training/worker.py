"""The child process that trains a model, or writes with one. It answers in JSON lines.

It alone imports PyTorch, so the page stays quick, Stop is a kill, and the memory comes back.
"""

import json
import os
import queue
import sys
import traceback
from importlib import import_module
from pathlib import Path

from playground.errors import UsageError
from playground.extras import extra_command
from playground.jobs.worker_pipe import Requests, Send, attach
from playground.training import job_config
from storage.records import decode, encode

IDLE_SECONDS = 300


def train(send: Send, folder: Path) -> None:
    config = decode((folder / job_config.FILE).read_bytes(), job_config.JobConfig)
    result = import_module(f"playground.training.neural.{config.kind}").train(config, folder, send)
    send(result=json.loads(encode(result)))


def write(send: Send, folder: Path, requests: Requests) -> None:
    from playground.training.neural import toolformer

    config = decode((folder / job_config.FILE).read_bytes(), job_config.JobConfig)
    complete = toolformer.load(config, folder, send)
    while True:
        try:
            send(text=complete(requests.get(timeout=IDLE_SECONDS)["prompt"]))
        except queue.Empty:
            return


def main() -> None:
    send, requests = attach()
    command, folder = sys.argv[1], Path(sys.argv[2])
    try:
        train(send, folder) if command == "train" else write(send, folder, requests)
    except UsageError as error:
        send(error=str(error))
    except ImportError as error:
        send(error=f"The libraries for training do not load: {error}. Run: {extra_command('learn')}")
    except Exception as error:
        cause = f"The model's process failed with {type(error).__name__}: {error}"
        send(error=cause, traceback=traceback.format_exc())
    os._exit(0)


if __name__ == "__main__":
    main()
