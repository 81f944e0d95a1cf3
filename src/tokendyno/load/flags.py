"""Reads the flags of `tokendyno load` whose values have a syntax of their own."""

import json
import re
from typing import Any

from tokendyno.base.errors import did_you_mean
from tokendyno.base.secrets import api_key_header
from tokendyno.load.summary import METRICS

_RANDOM_ONLY = "Use --dataset FILE, with --osl to cap its replies, or --trace FILE."
_ONE_SEQUENCE = "A reply must be one sequence."
# The flags of benchmark_serving.py that are not taken, and what to do instead.
REFUSED = {
    "--dsv4": "Use --backend openai-chat, so that the server applies the model's template.",
    "--best-of": _ONE_SEQUENCE,
    "--use-beam-search": _ONE_SEQUENCE,
    "--logprobs": """Use --extra-body '{"logprobs": N}'.""",
    "--lora-modules": "Name one adapter with --served-model-name.",
    "--tokenizer-mode": "The kind of tokenizer is found from its files.",
    "--random-num-workers": "Prompts are made in one process, in under a second.",
    **dict.fromkeys(
        ["--dataset-path", "--sharegpt-output-len", "--hf-subset", "--hf-split", "--hf-output-len"],
        _RANDOM_ONLY,
    ),
    **dict.fromkeys(
        ["--sonnet-input-len", "--sonnet-output-len", "--sonnet-prefix-len"], _RANDOM_ONLY
    ),
}


class Flags:
    """Gathers the mistakes, so that all are told at once."""

    def __init__(self) -> None:
        self.mistakes: list[str] = []

    def choice(self, flag: str, value: str, choices: tuple[str, ...]) -> str:
        if value not in choices:
            hint = did_you_mean(value, choices) or f" Use {', '.join(choices)}."
            self.mistakes.append(f'{flag} cannot be "{value}".{hint}')
        return value

    def metrics(self, text: str) -> list[str]:
        return [self.choice("--percentile-metrics", name, METRICS) for name in _items(text)]

    def percentiles(self, text: str) -> tuple[float, ...]:
        try:
            return tuple(dict.fromkeys(map(float, _items(text))))
        except ValueError:
            self.mistakes.append(f'--metric-percentiles is "{text}". Write it as 90,99,99.9.')
            return ()

    def goodput(self, pairs: list[str]) -> dict[str, float]:
        try:
            return {name: float(ms) for name, ms in (pair.split(":") for pair in pairs)}
        except ValueError:
            self.mistakes.append("--goodput takes METRIC:MILLISECONDS, such as ttft:500 tpot:20.")
            return {}

    def metadata(self, pairs: list[str]) -> dict[str, str]:
        parts = [pair.partition("=") for pair in pairs]
        self.mistakes += [f'--metadata "{k}" is not KEY=VALUE.' for k, sign, _ in parts if not sign]
        return {key.strip(): value.strip() for key, _, value in parts}

    def headers(self, pairs: list[str]) -> dict[str, str]:
        headers = api_key_header()
        for pair in pairs:
            name, *value = re.split("[:=]", pair, maxsplit=1)
            if value:
                headers[name.strip()] = value[0].strip()
            else:  # It is not quoted, since it may be a key.
                self.mistakes.append('--header takes NAME=VALUE or "NAME: VALUE".')
        return headers

    def extra_body(self, text: str | None) -> dict[str, Any]:
        try:
            body = json.loads(text or "{}")
        except ValueError as error:
            body = error
        if isinstance(body, dict):
            return body
        why = f" ({body})" if isinstance(body, ValueError) else ""
        self.mistakes.append(
            f"""--extra-body is no JSON object{why}. Write it as '{{"top_k": 1}}'."""
        )
        return {}


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
