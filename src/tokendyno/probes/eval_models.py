"""lm-eval's clients for a local server, made strict: a broken reply is never a wrong answer."""

import asyncio
from collections import Counter
from typing import Any

from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI

from tokendyno.load.tokenizer import load_tokenizer


class BadReply(Exception):
    """The server answered with status 200, but not with an answer."""


class _Strict(LocalCompletionsAPI):  # type: ignore[misc]
    def __init__(self, **settings: Any) -> None:
        super().__init__(tokenizer_backend=None, **settings)
        self.counts: Counter[str] = Counter()

    def model_call(self, *args: Any, **options: Any) -> Any:
        self.counts["sent"] += 1
        return super().model_call(*args, **options)

    async def amodel_call(self, *args: Any, **options: Any) -> Any:
        self.counts["sent"] += 1
        return await super().amodel_call(*args, **options)

    def choice(self, reply: Any) -> dict[str, Any]:
        choices = reply.get("choices") if isinstance(reply, dict) else None
        if not choices or choices[0].get("finish_reason") in ("abort", "error"):
            raise BadReply(f"the server answered {str(reply)[:300]}")
        return dict(choices[0])

    def parse_generations(self, outputs: Any, **_: Any) -> list[str]:
        choice = self.choice(outputs)
        self.counts["answered"] += 1
        self.counts["truncated"] += choice.get("finish_reason") == "length"
        message = choice.get("message") or {}
        # A reasoning parser that misses the end of the thinking leaves the answer inside it.
        texts = (message.get(key) for key in ("content", "reasoning_content", "reasoning"))
        return [next(filter(None, texts), None) or choice.get("text") or ""]


class Chat(_Strict, LocalChatCompletion):  # type: ignore[misc]
    """For tasks that generate. The server applies the chat template."""


class Completions(_Strict):
    """For tasks that compare the likelihood of choices.

    lm-eval's own way sends token ids, and needs transformers for them. Counts are enough.
    """

    def __init__(self, tokenizer_source: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._counter = load_tokenizer(tokenizer_source)

    def _length(self, text: str) -> int:
        return self._counter.count(text) + self._counter.added

    def loglikelihood(self, requests: list[Any], **_: Any) -> list[tuple[float, bool]]:
        # A space before the choice belongs to its first token. That token needs one before it.
        pairs = [request.args for request in requests]
        pairs = [(context if context.strip() else ".", choice) for context, choice in pairs]
        texts = [context + choice for context, choice in pairs]
        skipped = [self._length(context.rstrip()) for context, _ in pairs]
        asking = self.get_batched_requests(texts, pairs, generate=False, ctxlens=skipped)
        return [answer for [answer] in asyncio.run(asking)]

    def parse_logprobs(self, outputs: Any, tokens: Any, **options: Any) -> Any:
        found = (self.choice(outputs).get("logprobs") or {}).get("token_logprobs") or ()
        if len(found) != (expected := self._length(tokens[0]) + 1):
            raise BadReply(
                f"the server gave {len(found)} log-probabilities for {expected} tokens. This task "
                "needs those of the prompt; name one that generates its answers"
            )
        self.counts["answered"] += 1
        return super().parse_logprobs(outputs, tokens=tokens, **options)
