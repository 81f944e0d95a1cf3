"""Counts tokens as a server does, from tokenizer.json, a tiktoken file or a SentencePiece model."""

import base64
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tokendyno.base.errors import InputError, Problem
from tokendyno.load.model_files import find_file, read_model_json

_FILES = ("tokenizer.json", "tiktoken.model", "tokenizer.model", "spiece.model", "vocab.json")
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_ENDING = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
# A tiktoken file holds only a vocabulary. This is how Kimi's models split text before using it.
KIMI_SPLIT = (
    rf"[\p{{Han}}]+|[^\r\n\p{{L}}\p{{N}}]?(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*){_ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_TAKES_BOS_SETTING = re.compile(r"(Llama|CodeLlama|Gemma|Cohere)Tokenizer")
_GPT2_SPLIT = r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Tokenizer(NamedTuple):
    source: str
    settings: dict[str, Any]  # tokenizer_config.json
    count: Callable[[str], int]  # The tokens of a text, with nothing added.
    added: int  # The special tokens that a server puts around a text prompt.
    pieces: Callable[[], Iterable[str]]  # The vocabulary, without special tokens.
    added_by_sglang: int | None = None  # Where that is another number.


def _main_file(source: str) -> Path:
    named = Path(source).expanduser()
    path = named if named.is_file() and named.suffix != ".gguf" else find_file(source, *_FILES)
    if path is None:
        raise InputError(
            f"{source} has none of {', '.join(_FILES)}. "
            "Give --tokenizer the folder or hub name of a model with the same vocabulary."
        )
    return path


def load_tokenizer(source: str) -> Tokenizer:
    """No code of the model's is run, so there is none to trust."""
    path = _main_file(source)
    settings = read_model_json(source, "tokenizer_config.json")
    try:
        if path.suffix == ".json":
            return _from_json(source, settings, path)
        data = path.read_bytes()
        is_tiktoken = re.match(rb"[\w+/=]+ \d+\r?\n", data)
        return (_from_tiktoken if is_tiktoken else _from_sentencepiece)(source, settings, data)
    except Exception as error:  # Each library has errors of its own, some of them plain.
        message = f"it cannot be read as a tokenizer: {error}. Download it again."
        raise InputError(Problem(message, str(path))) from None


def tokenizer_files(source: str) -> list[Path]:
    """All that is read of a tokenizer. Raises InputError."""
    main = _main_file(source)
    others = ["tokenizer_config.json", "chat_template.jinja", "chat_template.json"]
    others += ["merges.txt"] * (main.name == "vocab.json")
    return [main, *filter(None, (find_file(source, name) for name in others))]


def special_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """`bos_token` and its kind, which are written as text or as objects."""
    named = {name: value for name, value in settings.items() if name.endswith("_token")}
    texts = {name: v.get("content") if isinstance(v, dict) else v for name, v in named.items()}
    return {name: text for name, text in texts.items() if isinstance(text, str) and text}


def _from_json(source: str, settings: dict[str, Any], path: Path) -> Tokenizer:
    import tokenizers

    if path.name == "vocab.json":
        merges = str(find_file(source, "merges.txt"))
        parts = tokenizers.Tokenizer(tokenizers.models.BPE(str(path), merges, byte_level=True))
        split = tokenizers.Regex(_GPT2_SPLIT)
        parts.pre_tokenizer = tokenizers.pre_tokenizers.Split(split, "isolated")
        parts.add_special_tokens(_added_tokens(settings))
    else:
        parts = tokenizers.Tokenizer.from_file(str(path))
    parts.truncation = parts.padding = None
    model = parts.compile()

    def count(text: str) -> int:
        return len(model.encode(text, add_special_tokens=False))

    added = len(model.encode("")) - count("")
    if path.name == "vocab.json":
        added = bool(settings.get("add_bos_token"))
    # SGLang obeys the settings of such a class, as Transformers did before version 5.
    by_sglang = added
    if _TAKES_BOS_SETTING.match(str(settings.get("tokenizer_class"))):
        by_sglang = int(settings.get("add_bos_token") is not False)
    other = None if by_sglang == added else by_sglang
    return Tokenizer(source, settings, count, added, lambda: model.get_vocab(False), other)


def _added_tokens(settings: dict[str, Any]) -> list[str]:
    listed = [token["content"] for token in settings.get("added_tokens_decoder", {}).values()]
    return sorted({*listed, *special_tokens(settings).values()}, key=len, reverse=True)


def _around_specials(count: Callable[[str], int], settings: dict[str, Any]) -> Callable[[str], int]:
    """Count each special token as one, for a vocabulary that does not know them."""
    specials = re.compile("|".join(map(re.escape, _added_tokens(settings))) or "(?!)")

    def counted(text: str) -> int:
        parts = specials.split(text)
        return len(parts) - 1 + sum(map(count, parts))

    return counted


def _from_tiktoken(source: str, settings: dict[str, Any], data: bytes) -> Tokenizer:
    import tiktoken

    fields = data.split()
    ranks = dict(zip(map(base64.b64decode, fields[::2]), map(int, fields[1::2]), strict=True))
    model = tiktoken.Encoding(source, pat_str=KIMI_SPLIT, mergeable_ranks=ranks, special_tokens={})
    count = _around_specials(lambda text: len(model.encode_ordinary(text)), settings)
    pieces = [piece.decode() for piece in ranks if piece.isascii()]
    return Tokenizer(source, settings, count, 0, lambda: pieces)


def _from_sentencepiece(source: str, settings: dict[str, Any], data: bytes) -> Tokenizer:
    import sentencepiece

    model = sentencepiece.SentencePieceProcessor(model_proto=data)
    count = _around_specials(lambda text: len(model.encode(text)), settings)
    has_start = model.bos_id() >= 0
    added = settings.get("add_bos_token", has_start) + settings.get("add_eos_token", not has_start)
    pieces = [model.id_to_piece(number) for number in range(model.get_piece_size())]
    return Tokenizer(source, settings, count, added, lambda: pieces)
