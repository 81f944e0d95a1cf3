"""The causes of failed requests, and what to try for each."""

import re

from msgspec.structs import replace

from tokendyno.load.timing.entries import RequestEntry

_TOO_LONG = re.compile(
    r"context (length|size|window)|max.model.len|max.(seq|input).len|max.num.tokens|too long", re.I
)
_KEY = (
    "Set OPENAI_API_KEY or use --header. For an endpoint, name the key under its recipe's secrets."
)
_LOG = "Read the server's log."
_ADVICE = {
    "connect": "Check that the server is running, and --base-url or --host and --port.",
    "tls": "Check the URL's scheme and host. To trust a private certificate, set SSL_CERT_FILE; "
    "to take one for another name, use --insecure.",
    "open-files": "Raise the limit (ulimit -n), or set --max-concurrency or --workers.",
    "unknown-model": "Give --served-model-name one of the names at the server's /v1/models.",
    "too-long": "Give the server a longer context, or shorten the prompts and outputs.",
    "max-tokens": "The server wants the cap under another name: use --max-completion-tokens.",
    "ignore-eos": "Leave out --ignore-eos, or set extra-body: {ignore_eos: false} in the recipe.",
    "http-401": _KEY,
    "http-403": _KEY,
    "http-404": "Check --base-url and --endpoint.",
    "http-405": "Check --base-url and --endpoint.",
    "http-429": "The server limits its clients: lower the concurrency or the rate.",
    "http-503": "The server may still be loading: wait until /health answers 200.",
    "stall": "The server may hang, or queue for long. Read its log, or raise --stall-timeout.",
    "no-token": "The prompt may not fit the context. " + _LOG,
    "not-streamed": "The server or a proxy ignores `stream`, so no token can be timed: turn it on.",
    "runaway": "The server ignores max_tokens.",
    "protocol": "Check that the URL, with http or https, is an OpenAI-compatible server's.",
    "too-large": "Check that the URL is an OpenAI-compatible server's.",
}


def cause_of(entry: RequestEntry) -> str | None:
    """An entry's cause of failure, made more exact by the server's words."""
    if (
        entry.failure
        and entry.failure != "http-429"
        and entry.failure.startswith(("http-4", "http-500", "stream-error"))
    ):
        if _TOO_LONG.search(entry.error):
            return "too-long"
        if entry.failure == "http-400" and re.search("max_tokens.*max_completion_t", entry.error):
            return "max-tokens"
        if entry.failure in ("http-400", "http-422") and "ignore_eos" in entry.error:
            return "ignore-eos"
        if entry.failure in ("http-400", "http-404") and re.search(
            r"model.*(not exist|not found|unknown)|(unknown|invalid|no such) model|pinned to",
            entry.error,
            re.IGNORECASE,
        ):
            return "unknown-model"
    return entry.failure


def is_refusal(cause: str) -> bool:
    """Whether the server turned the request down, which shows that it is well."""
    return cause.startswith(("http-4", "too-long", "unknown-model", "max-tokens", "ignore-eos"))


def advice(cause: str) -> str:
    if cause.startswith("http-3"):
        return "Redirects are not followed: give --base-url the final address."
    return _ADVICE.get(cause, _LOG)


def without_quotes(entry: RequestEntry) -> RequestEntry:
    """The entry with none of the server's words, which may quote a prompt or a reply."""
    if entry.failure in (None, "connect", "tls", "open-files", "stall", "cut", "runaway"):
        return entry
    words = "its words are left out, since they may quote a prompt (--keep-text shows them)"
    return replace(entry, failure=cause_of(entry), error=words)
