"""Counts a model's weights and cache from its config.json.

Every count errs low: norms, scales, draft layers and vision towers are left out. So what does not
fit by these counts certainly does not fit.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

# Those whose layers are all of the kinds that are counted below.
_KNOWN = re.compile(
    r"llama|mistral|mixtral|qwen2|qwen3(_moe|_next|_5(_moe)?(_text)?)?|deepseek_v3|kimi_k2"
    r"|gpt_oss|glm4_moe|minimax_m[23]"
)
_BITS = re.compile(r"(?:fp|bf|int|float|^f|^q|^w)(\d+)")
_LEAST_QUANTIZED = 2  # Bits, for a method that does not say.

Config = Mapping[str, Any]


class ModelShape(NamedTuple):
    """Weights are counted in numbers, over all layers."""

    table: int  # The input embeddings, of which a token reads one row.
    head: int
    common: int  # What every token passes through, less the head.
    expert: int  # One routed expert of each layer.
    experts: int
    chosen: int  # Experts for each token.
    bits: float  # Of the narrowest weights.
    cache_heads: int  # GPUs beyond these hold copies.
    full_cache: int  # Numbers that a token adds in the layers that keep all tokens.
    window_cache: int  # And in those that keep only the last `window`.
    window: int
    state: int  # Numbers that a sequence holds in linear attention, whatever its length.
    attended: int | None  # The most tokens that sparse attention reads.
    cache_bits: int

    @property
    def weights(self) -> int:
        return self.table + self.head + self.common + self.expert * self.experts

    @property
    def active(self) -> int:
        return self.common + self.expert * self.chosen

    def cache_bytes(self, tokens: float) -> float:
        numbers = self.full_cache * tokens + self.window_cache * min(tokens, self.window)
        return numbers * self.cache_bits / 8 + 2 * self.state

    def served(self, precision: str, settings: Mapping[str, Any]) -> "ModelShape":
        """As a config's precision and a server's options make it."""
        bits, cache_bits = min(self.bits, _bits_in(precision) or 16), self.cache_bits
        for name, value in settings.items():
            if re.search(r"kv.cache.(config\.)?dtype$", name):
                cache_bits = _bits_in(str(value)) or cache_bits
            elif "quantiz" in name or "torchao" in name:
                bits = min(bits, _bits_in(str(value)) or _LEAST_QUANTIZED)
        return self._replace(bits=bits, cache_bits=cache_bits)


def shape_of(config: Config) -> ModelShape | None:
    """None for an architecture that is not known."""
    try:
        text = {**config, **config.get("text_config", {})}
        return _counted(text) if _KNOWN.fullmatch(text["model_type"]) else None
    except (KeyError, TypeError, AttributeError, ZeroDivisionError):
        return None


def _counted(config: Config) -> ModelShape:
    hidden, layers = config["hidden_size"], config["num_hidden_layers"]
    kinds = _layer_kinds(config)
    linear, sliding = kinds.count("linear_attention"), kinds.count("sliding_attention")
    attention, cached, cache_heads = _attention(config)
    linear_weights, state = _linear_attention(config) if linear else (0, 0)
    dense, expert, experts = _feed_forward(config)
    table = config["vocab_size"] * hidden
    quantization = config.get("quantization_config") or {}
    sparse = config.get("sparse_attention_config")
    return ModelShape(
        table=0 if config.get("tie_word_embeddings") else table,
        head=table,
        common=(layers - linear) * attention + linear * linear_weights + dense,
        expert=expert,
        experts=experts,
        chosen=config["num_experts_per_tok"] if experts else 0,
        bits=_quantized_bits(quantization) if quantization else 16,
        cache_heads=cache_heads,
        full_cache=(layers - linear - sliding) * cached,
        window_cache=sliding * cached,
        window=config.get("sliding_window") or 0,
        state=linear * state,
        attended=sparse and sparse["sparse_topk_blocks"] * sparse["sparse_block_size"],
        cache_bits=(quantization.get("kv_cache_scheme") or {}).get("num_bits", 16),
    )


def _layer_kinds(config: Config) -> list[str]:
    if kinds := config.get("layer_types"):
        return list(kinds)
    layers = config["num_hidden_layers"]
    if every := config.get("full_attention_interval"):
        return ["linear_attention"] * (layers - layers // every)
    slides = config.get("sliding_window") and config.get("use_sliding_window", True)
    return ["sliding_attention"] * layers if slides else []


def _attention(config: Config) -> tuple[int, int, int]:
    """One layer's weights, the numbers that it caches for a token, and the heads of those."""
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    if latent := config.get("kv_lora_rank"):
        plain, rotary = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
        value, rank = config["v_head_dim"], config.get("q_lora_rank")
        width = heads * (plain + rotary)
        queries = rank * (hidden + width) if rank else hidden * width
        keys_and_values = hidden * (latent + rotary) + latent * heads * (plain + value)
        return queries + keys_and_values + heads * value * hidden, latent + rotary, 1
    size = config.get("head_dim") or hidden // heads
    cache_heads = config.get("num_key_value_heads") or heads
    return 2 * hidden * size * (heads + cache_heads), 2 * cache_heads * size, cache_heads


def _linear_attention(config: Config) -> tuple[int, int]:
    """One layer's weights, and its state."""
    key_size = config["linear_key_head_dim"]
    keys = config["linear_num_key_heads"] * key_size
    values = config["linear_num_value_heads"] * config["linear_value_head_dim"]
    return config["hidden_size"] * (2 * keys + 3 * values), values * key_size


def _feed_forward(config: Config) -> tuple[int, int, int]:
    """The weights that all tokens use, those of one routed expert, and how many experts."""

    def first(*names: str) -> int:
        return next((int(config[name]) for name in names if config.get(name)), 0)

    matrices, layers = 3 * config["hidden_size"], config["num_hidden_layers"]
    experts = first("n_routed_experts", "num_local_experts", "num_experts")
    dense_width = first("dense_intermediate_size", "intermediate_size")
    if not experts:
        return layers * matrices * dense_width, 0, 0
    dense_layers = first("first_k_dense_replace") + len(config.get("mlp_only_layers") or ())
    routed_layers = (layers - dense_layers) // (first("decoder_sparse_step") or 1)
    width = first("moe_intermediate_size", "intermediate_size")
    shared = first("shared_expert_intermediate_size") or first("n_shared_experts") * width
    common = matrices * (dense_layers * dense_width + routed_layers * shared)
    return common, routed_layers * matrices * width, experts


def _quantized_bits(quantization: Config) -> float:
    groups = (quantization.get("config_groups") or {}).values()
    stated = [group["weights"]["num_bits"] for group in groups] + [quantization.get("bits")]
    named = (_bits_in(str(quantization.get(name))) for name in ("quant_algo", "quant_method"))
    return min(filter(None, (*stated, *named)), default=_LEAST_QUANTIZED)


def _bits_in(name: str) -> int | None:
    """Of a name such as fp8_e4m3, mxfp4 or w4a16."""
    found = _BITS.search(name.lower())
    return int(found[1]) if found else None
