"""Writes the GGUF file, quantising one tensor at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_VERSION, GGUFWriter, LlamaFileType, quant_shape_to_byte_shape, quantize
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from playground.errors import UsageError
from playground.models.local.conversion.architecture import EMBEDDINGS, OUTPUT, Architecture, Slot
from playground.models.local.conversion.files import Tensor, read_json, read_tensors
from playground.models.local.conversion.tokenizer import Tokenizer

MIN_PARAMETERS_FOR_4_BITS = 10**9
"""Smaller models lose too much at 4 bits, and are quick enough at 8."""
_ROWS_AT_ONCE = 256
_BLOCK = 32
_FILE_TYPES = {
    Type.Q4_0: LlamaFileType.MOSTLY_Q4_0,
    Type.Q8_0: LlamaFileType.MOSTLY_Q8_0,
    Type.F32: LlamaFileType.ALL_F32,
}


def read_architecture(folder: Path) -> Architecture:
    with _malformed_settings():
        return Architecture(read_json(folder / "config.json"))


def converted_bytes(folder: Path) -> int:
    """Returns the size of the converted tensors, or raises as `convert` would. It does not read weights."""
    with _malformed_settings():
        slots = _metadata(folder)[0].slots().values()
    quantisation = _quantisation_for(slots)
    return sum(math.prod(quant_shape_to_byte_shape(one.shape, _type_of(one, quantisation))) for one in slots)


def convert(
    folder: Path, target: Path, progress: Callable[[float], None], quantisation: Type | None = None
) -> None:
    """Writes `target`. The message of a `UsageError` is a clause that says what is wrong with the model."""
    with _malformed_settings():
        architecture, writer = _metadata(folder)
    tensors = _match(architecture, read_tensors(folder))
    total = sum(math.prod(slot.shape) for slot in tensors)
    if quantisation is None:
        quantisation = _quantisation_for(tensors)
    writer.add_file_type(_FILE_TYPES[quantisation])
    writer.add_quantization_version(GGML_QUANT_VERSION)
    if (factors := architecture.rope_factors()) is not None:
        writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
    for slot in tensors:
        kind = _type_of(slot, quantisation)
        shape = quant_shape_to_byte_shape(slot.shape, kind)
        writer.add_tensor_info(slot.name, shape, np.dtype(np.uint8), math.prod(shape), kind)
    with closing(writer):
        writer.write_header_to_file(target)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        if factors is not None:
            writer.write_tensor_data(factors)
        done = 0
        for slot, tensor in tensors.items():
            data = _quantise(slot, tensor, _type_of(slot, quantisation))
            if slot.interleaved:
                halves = np.arange(len(data)).reshape(-1, 2, architecture.head_width // 2)
                data = data[halves.swapaxes(1, 2).ravel()]
            writer.write_tensor_data(data)
            done += math.prod(slot.shape)
            progress(done / total)


@contextmanager
def _malformed_settings() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (ArithmeticError, LookupError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"its config or tokenizer files are malformed ({error!r})") from error


def _metadata(folder: Path) -> tuple[Architecture, GGUFWriter]:
    architecture = read_architecture(folder)
    architecture.rope_factors()
    writer = GGUFWriter(None, architecture.name)
    architecture.write(writer)
    Tokenizer(folder, architecture.vocabulary_size).write(writer)
    return architecture, writer


def _match(architecture: Architecture, tensors: dict[str, Tensor]) -> dict[Slot, Tensor]:
    """Pairs each slot with its tensor, and refuses a model that has more, fewer or other ones."""
    if architecture.tied and OUTPUT in tensors:
        if _equal(tensors.setdefault(EMBEDDINGS, tensors[OUTPUT]), tensors[OUTPUT]):
            del tensors[OUTPUT]
        else:  # They were trained apart, whatever config.json says.
            architecture.tied = False
    slots = architecture.slots()
    for name, slot in slots.items():
        if name not in tensors:
            raise UsageError(f"its weights lack {name}")
        if tensors[name].shape != slot.shape:
            raise UsageError(f"{name} has the shape {tensors[name].shape}, but config.json says {slot.shape}")
    for name in tensors:
        if name not in slots and not name.endswith("rotary_emb.inv_freq"):
            raise UsageError(f"its weights include {name}, which {architecture.name} has no place for")
    return {slot: tensors[name] for name, slot in slots.items()}


def _equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and all(
        np.array_equal(one.rows(start, start + _ROWS_AT_ONCE), other.rows(start, start + _ROWS_AT_ONCE))
        for start in range(0, one.shape[0], _ROWS_AT_ONCE)
    )


def _quantisation_for(slots: Iterable[Slot]) -> Type:
    parameters = sum(math.prod(slot.shape) for slot in slots)
    return Type.Q4_0 if parameters >= MIN_PARAMETERS_FOR_4_BITS else Type.Q8_0


def _type_of(slot: Slot, quantisation: Type) -> Type:
    if len(slot.shape) == 1 or slot.shape[-1] % _BLOCK:
        return Type.F32
    if quantisation == Type.Q4_0 and not slot.name.startswith("blk."):
        return Type.Q8_0  # The embeddings and the output layer suffer most from rounding.
    return quantisation


def _quantise(slot: Slot, tensor: Tensor, kind: Type) -> NDArray[np.generic]:
    parts = []
    for start in range(0, slot.shape[0], _ROWS_AT_ONCE):
        rows = tensor.rows(start, start + _ROWS_AT_ONCE)
        if not np.isfinite(rows).all():
            raise UsageError(f"some weights of {slot.name} are not finite numbers")
        parts.append(quantize(rows, kind))
    return np.concatenate(parts)
