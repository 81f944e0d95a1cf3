"""The server counts exactly the prompt tokens that were meant, whatever its tokenizer."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download

from support import llama
from support.loads import faults, logged_requests
from tokendyno.api import Load, measure
from tokendyno.base.errors import InputError
from tokendyno.load.client import prepare
from tokendyno.load.tokenizer import KIMI_SPLIT

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|user|>{% generation %}{{ m.content | trim }}"
    "{% endgeneration %}<|end|>{% endfor %}{% if add_generation_prompt %}<|bot|>{% endif %}"
)
SPECIALS = ["<s>", "<|user|>", "<|end|>", "<|bot|>"]
SETTINGS = {
    "bos_token": {"content": "<s>"},
    "added_tokens_decoder": {str(n): {"content": token} for n, token in enumerate(SPECIALS)},
}


@pytest.fixture
def sent(serve, tmp_path):
    """The prompts that a load sends, each with the length that it was meant to have."""
    server = serve("--ttft-ms 0 --log-requests", tmp_path / "log")

    def send(model, **settings):
        (tmp_path / "log").unlink(missing_ok=True)
        asked = Load(model=str(model), isl=1100, osl=1, requests=30, **settings)
        measure(server.url, asked)
        return [request["body"]["prompt"] for request in logged_requests(tmp_path / "log")]

    return send


def growing_pieces():
    """A BPE vocabulary in which each piece is an earlier one and a letter."""
    found = re.findall(" ?[a-z]+", Path(json.__file__).read_text())
    pieces = {word[:end] for word in found for end in range(2, len(word) + 1)}
    return sorted(pieces, key=lambda piece: (len(piece), piece))


def with_template(folder):
    (folder / "tokenizer_config.json").write_text(json.dumps(SETTINGS))
    (folder / "chat_template.jinja").write_text(TEMPLATE)


@pytest.mark.parametrize("model", [llama.MODEL, "google-t5/t5-small"])
def test_prompts_are_exact_for_byte_level_bpe_and_for_sentencepiece_from_the_hub(sent, model):
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    assert {len(tokenizer.encode(prompt)) for prompt in sent(model)} == {1100}


@pytest.mark.parametrize(("engine", "added"), [("vllm", 0), ("sglang", 1)])
def test_a_prompt_leaves_room_for_the_start_that_only_sglang_adds(sent, tmp_path, engine, added):
    file = shutil.copy(hf_hub_download(llama.MODEL, "tokenizer.json"), tmp_path)
    as_deepseeks = {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": True}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(as_deepseeks))
    tokenizer = tokenizers.Tokenizer.from_file(file).compile()
    assert {len(tokenizer.encode(p)) + added for p in sent(tmp_path, engine=engine)} == {1100}


def test_prompts_are_exact_for_a_sentencepiece_model_file(sent, tmp_path):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(Path(json.__file__).read_text().splitlines()),
        model_writer=trained,
        model_type="bpe",
        vocab_size=600,
        minloglevel=2,
    )
    (tmp_path / "tokenizer.model").write_bytes(trained.getvalue())
    with_template(tmp_path)
    model = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    assert {len(model.encode(prompt, add_bos=True)) for prompt in sent(tmp_path)} == {1100}
    for prompt in sent(tmp_path, chat_template=True):
        # The server adds the start token, so the template's own is left out.
        message = prompt.removeprefix("<|user|>").removesuffix("<|end|><|bot|>")
        assert len(model.encode(message)) + 4 == 1100


def test_prompts_are_exact_for_a_tiktoken_file_like_kimis(sent, tmp_path):
    longer = [piece.encode() for piece in growing_pieces()]
    ranks = {piece: n for n, piece in enumerate([bytes([n]) for n in range(256)] + longer)}
    lines = (b"%b %d\n" % (base64.b64encode(piece), rank) for piece, rank in ranks.items())
    (tmp_path / "tiktoken.model").write_bytes(b"".join(lines))
    with_template(tmp_path)
    specials = {token: len(ranks) + n for n, token in enumerate(SPECIALS)}
    model = tiktoken.Encoding(
        "k", pat_str=KIMI_SPLIT, mergeable_ranks=ranks, special_tokens=specials
    )
    plain, templated = sent(tmp_path), sent(tmp_path, chat_template=True)
    assert {len(model.encode(text, allowed_special="all")) for text in plain + templated} == {1100}
    assert templated[0].startswith("<s><|user|>")


def test_prompts_are_exact_for_a_vocabulary_with_a_file_of_merges(sent, tmp_path):
    pieces = [piece.replace(" ", "Ġ") for piece in growing_pieces()]
    # Byte-level vocabularies spell each byte as one of these 256 printable characters.
    single = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    vocabulary = {piece: number for number, piece in enumerate([*single, *pieces])}
    merges = [f"{piece[:-1]} {piece[-1]}" for piece in pieces]
    (tmp_path / "vocab.json").write_text(json.dumps(vocabulary))
    (tmp_path / "merges.txt").write_text("\n".join(merges), encoding="utf-8")
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    model = {"type": "BPE", "vocab": vocabulary, "merges": merges}
    whole = {"version": "1.0", "added_tokens": [], "pre_tokenizer": split, "model": model}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(whole)).compile()
    assert {len(tokenizer.encode(prompt)) for prompt in sent(tmp_path)} == {1100}


@pytest.mark.alone
def test_real_llama_cpp_counts_what_was_meant_with_and_without_the_template(tmp_path):
    ways = [{}, {"chat_template": True}, {"endpoint": "/v1/chat/completions"}]
    with llama.llama_server(tmp_path) as url:
        for way in ways:
            asked = Load(model=llama.MODEL, isl=48, osl=4, requests=4, conc=2, **way)
            outcome = measure(url, asked)
            assert (faults(outcome.result), outcome.result["tokens_estimated"]) == ([], False)
            assert [(r.input_tokens, r.output_tokens) for r in outcome.requests] == [(48, 4)] * 4


def test_a_length_with_no_room_beside_the_template_is_an_error():
    prepare(Load(model=llama.MODEL, isl=31, chat_template=True))
    with pytest.raises(InputError, match="30 tokens, which leaves no room beside the 30"):
        prepare(Load(model=llama.MODEL, isl=60, range_ratio=0.5, chat_template=True))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has none of tokenizer.json"),
        ({"tokenizer.json": "{"}, "tokenizer.json: it cannot be read"),
        ({"tokenizer.json": None}, "has no chat template"),
        ({"tokenizer.json": None, "tokenizer_config.json": "["}, "not a JSON object"),
        ({"tokenizer.json": None, "chat_template.jinja": "{{ raise_exception('no') }}"}, ": no"),
    ],
)
def test_a_broken_tokenizer_is_named(words, tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content or Path(words, name).read_text())
    with pytest.raises(InputError, match=message):
        prepare(Load(model=str(tmp_path), chat_template=True))
