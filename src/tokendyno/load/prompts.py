"""Gets a load's tokenizer, template and corpus ready, once for all the loads that share them."""

import json
import threading
from functools import lru_cache
from typing import NamedTuple

from tokendyno.errors import InputError
from tokendyno.load.corpus import make_corpus
from tokendyno.load.spec import Load
from tokendyno.load.template import chat_frame
from tokendyno.load.text import Corpus
from tokendyno.load.tokenizer import Tokenizer, load_tokenizer, special_tokens

CORPUS_WORDS = 1 << 17
_lock = threading.Lock()
_tokenizer = lru_cache(maxsize=2)(load_tokenizer)


class Prompts(NamedTuple):
    tokenizer: Tokenizer
    corpus: Corpus
    frame: tuple[str, str]  # What the client itself puts around each message.


def prompts_for(load: Load) -> Prompts:
    variables = json.dumps(load.extra_body.get("chat_template_kwargs") or {})
    with _lock:
        return _prompts(load.tokenizer or load.model, load.chat, load.chat_template, variables)


@lru_cache(maxsize=4)
def _prompts(source: str, chat: bool, templated: bool, variables: str) -> Prompts:
    tokenizer = _tokenizer(source)
    frame = chat_frame(tokenizer, json.loads(variables)) if chat or templated else None
    if templated and not frame:
        raise InputError(
            f"The tokenizer {source} has no chat template. Leave out --use-chat-template, or name "
            "the tokenizer of the model's chat version."
        )
    before, after = frame or ("", "")
    # On the chat endpoint the server applies the template, and adds nothing more. On the other
    # it adds its start token to any text, so the template's own would be a second one.
    added = 0 if chat and frame else tokenizer.added
    if added:
        before = before.removeprefix(special_tokens(tokenizer.settings).get("bos_token", ""))
    corpus = make_corpus(
        tokenizer, CORPUS_WORDS, lambda text: tokenizer.count(before + text + after) + added
    )
    return Prompts(tokenizer, corpus, ("", "") if chat else (before, after))
