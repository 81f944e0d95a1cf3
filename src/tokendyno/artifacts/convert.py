"""Writes a Llama-architecture model in safetensors as a GGUF file, with its tokenizer."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tokendyno.artifacts.prepared import OnFetch
from tokendyno.base.files import replacing
from tokendyno.model.failures import LaunchError

Weights = NDArray[np.float32]

_PRECISIONS = ("f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0")
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_OTHERWISE = "Name a GGUF file, or a repository of them, as the model."


def check(folder: Path, precision: str, name: str) -> None:
    if precision not in _PRECISIONS:
        summary = f'"{name}" can be converted to {", ".join(_PRECISIONS)}, but not to {precision}.'
        raise LaunchError(f"{summary} {_OTHERWISE}", "conversion")
    config = _read(folder / "config.json")
    if config.get("model_type") != "llama" or "quantization_config" in config:
        summary = f'"{name}" is not an unquantized Llama, the one architecture that is converted.'
        raise LaunchError(f"{summary} {_OTHERWISE}", "conversion")


def write(folder: Path, precision: str, target: Path, progress: OnFetch) -> None:
    """The caller holds the target's lock."""
    try:
        with replacing(target, target.with_suffix(".draft")) as draft:
            writer = gguf.GGUFWriter(draft, "llama")
            config = _read(folder / "config.json")
            writer.add_name(target.stem)
            _add_shape(writer, config, precision)
            _add_tokenizer(writer, folder, config["vocab_size"])
            _add_weights(writer, folder, config, precision, f"Converting {target.stem}", progress)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
    except (KeyError, ValueError, OSError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise LaunchError(f"Converting {folder} to GGUF failed: {reason}.", "conversion") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise LaunchError(f"{path} can't be read: {error}. {_OTHERWISE}", "conversion") from None


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    kind = given.get("rope_type", given.get("type", "default"))
    return {"rope_theta": config.get("rope_theta", 10_000), **given, "rope_type": kind}


def _heads(config: dict[str, Any]) -> tuple[int, int, int]:
    """Query heads, key heads, and the size of each."""
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    return heads, config.get("num_key_value_heads") or heads, size


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any], precision: str) -> None:
    heads, key_heads, head_size = _heads(config)
    writer.add_file_type(
        gguf.LlamaFileType["ALL_F32" if precision == "f32" else f"MOSTLY_{precision.upper()}"]
    )
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    rope = _rope(config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        writer.add_tensor("rope_freqs.weight", _llama3_factors(rope, head_size))
    elif rope["rope_type"] != "default":
        raise ValueError(f'its RoPE scaling, "{rope["rope_type"]}", is not supported')


def _llama3_factors(rope: dict[str, Any], head_size: int) -> Weights:
    """Llama 3.1 slows its long waves by a factor, leaves the short ones, and blends between."""
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def _pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """llama.cpp's name for the way that text is cut into words. A wrong one miscounts prompts."""
    given = tokenizer.get("pre_tokenizer") or {}
    steps = given.get("pretokenizers", [given])
    kinds = [step.get("type") for step in steps]
    if kinds == ["Digits", "ByteLevel"] and steps[0].get("individual_digits"):
        return "smollm"
    if kinds == ["Split", "ByteLevel"] and r"\p{N}{1,3}" in steps[0]["pattern"].get("Regex", ""):
        return "llama-bpe"
    if kinds == ["ByteLevel"] and not steps[0].get("add_prefix_space"):
        return "gpt-2"
    raise ValueError(f"its kind of tokenizer is not supported. {_OTHERWISE[:-1]}")


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = _read(folder / "tokenizer.json")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(tokenizer))
    kind = gguf.TokenType
    tokens = {at: (text, kind.NORMAL) for text, at in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", ()):
        tokens[added["id"]] = (
            added["content"],
            kind.CONTROL if added["special"] else kind.USER_DEFINED,
        )
    listed = [tokens.get(at, (f"[PAD{at}]", kind.UNUSED)) for at in range(size)]
    writer.add_token_list([text for text, _ in listed])
    writer.add_token_types([each for _, each in listed])
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _stored(folder: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each tensor as it lies in its file, not yet read."""
    for file in sorted(folder.glob("model*.safetensors")):
        data = np.memmap(file, np.uint8, "r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, about in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__" and not name.endswith("inv_freq"):
                first, last = (start + offset for offset in about["data_offsets"])
                yield (
                    name,
                    data[first:last].view(_STORED_AS[about["dtype"]]).reshape(about["shape"]),
                )


def _widened(stored: NDArray[Any]) -> Weights:
    if stored.dtype == np.uint16:  # bfloat16 is the upper half of a float32.
        return np.asarray(stored.astype(np.uint32) << 16).view(np.float32)
    return np.asarray(stored, np.float32)


def _paired(weights: Weights, heads: int) -> Weights:
    """Transformers rotates a head's two halves together, and llama.cpp its neighbouring rows."""
    halves = weights.reshape(heads, 2, -1, *weights.shape[1:])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _add_weights(
    writer: gguf.GGUFWriter,
    folder: Path,
    config: dict[str, Any],
    precision: str,
    what: str,
    progress: OnFetch,
) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    wanted = gguf.GGMLQuantizationType[precision.upper()]
    heads, key_heads, _ = _heads(config)
    tensors = list(_stored(folder))
    for done, (name, stored) in enumerate(tensors, 1):
        weights = _widened(stored)
        if ".q_proj." in name or ".k_proj." in name:
            weights = _paired(weights, heads if ".q_proj." in name else key_heads)
        kind = wanted if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
        if weights.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = gguf.GGMLQuantizationType.F16
        if not (new_name := names.get_name(name, try_suffixes=(".weight", ".bias"))):
            raise ValueError(f"its tensor {name} is not one of Llama's")
        writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)
        progress(what, done, len(tensors))
