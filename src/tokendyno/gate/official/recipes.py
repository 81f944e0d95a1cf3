"""The engines that have recipes of their own, and the reader of each."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokendyno.gate.official.sglang import SglangCookbook
from tokendyno.gate.official.vllm import VllmRecipes

OfficialRecipes = VllmRecipes | SglangCookbook


class Publisher(NamedTuple):
    title: str
    read: Callable[[Path], OfficialRecipes]


PUBLISHERS = {
    "vllm": Publisher("vLLM's recipe", VllmRecipes),
    "sglang": Publisher("SGLang's cookbook", SglangCookbook),
}
