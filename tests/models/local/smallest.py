"""The smallest real chat model, for the tests that need one."""

import asyncio
import os
from functools import cache

import pytest

from playground.errors import ModelFault
from playground.models.local.weights import Weights

INSTRUCT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def chat_model():
    """Returns the model's hub id, after fetching it if need be."""
    try:
        asyncio.run(Weights(INSTRUCT).fetch(lambda *_: None))
    except ModelFault as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    return INSTRUCT
