"""lm-eval's clients for a local server, made strict: a broken reply is never a wrong answer."""

from collections import Counter
from typing import Any

from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI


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
        self.counts["answered"] += 1
        return dict(choices[0])

    def parse_generations(self, outputs: Any, **_: Any) -> list[str]:
        choice = self.choice(outputs)
        self.counts["truncated"] += choice.get("finish_reason") == "length"
        message = choice.get("message") or {}
        # A reasoning parser that misses the end of the thinking leaves the answer inside it.
        texts = (message.get(key) for key in ("content", "reasoning_content", "reasoning"))
        return [next(filter(None, texts), None) or choice.get("text") or ""]


class Chat(_Strict, LocalChatCompletion):  # type: ignore[misc]
    """For tasks that generate. The server applies the chat template."""


class Completions(_Strict):
    """For tasks that compare the likelihood of choices, which takes the model's tokens."""

    def __init__(self, tokenizer_source: str, **settings: Any) -> None:
        from tokendyno.load.tokenizer import load_tokenizer

        super().__init__(**settings)
        self.tokenizer = load_tokenizer(tokenizer_source)
        self.tokenized_requests = True

    def tok_encode(self, string: Any, **_: Any) -> Any:
        if isinstance(string, str):
            return self.tokenizer.encode(string)
        return [self.tokenizer.encode(text) for text in string]

    @property
    def prefix_token_id(self) -> int:
        """What stands before a text that has no context."""
        return int(self.tok_encode("\n")[0])

    def parse_logprobs(self, outputs: Any, ctxlens: list[int], **options: Any) -> Any:
        reply = outputs[0] if isinstance(outputs, list) else outputs
        logprobs = (self.choice(reply).get("logprobs") or {}).get("token_logprobs") or ()
        if len(logprobs) <= ctxlens[0]:
            raise BadReply(
                "the server does not return the prompt's log-probabilities, which this task "
                "needs. Name a task that generates its answers"
            )
        return super().parse_logprobs(outputs, ctxlens=ctxlens, **options)
