"""Reads the options that `vllm bench sweep` writes into each result, beside the figures."""

import re
from typing import Any

from tokendyno.inferencex.rows import Row

MARK = "run_number"  # Only a sweep's results have it.
_FIELDS = {
    "tensor_parallel_size": "tp",
    "pipeline_parallel_size": "pp",
    "data_parallel_size": "dp",
    "random_input_len": "isl",
    "random_output_len": "osl",
    "input_len": "isl",
    "output_len": "osl",
}
# What the client writes of itself, and its own options. Any other key is the server's.
_CLIENTS = re.compile(
    r"(mean|median|std|p[\d.]+|total|max_(concurrency|concurrent|output)|random|ramp_up|request"
    r"|spec_decode|num_(prompts|warmups)|dataset|input|output|metric|percentile|result|save)(_.*)?"
    r"|date|endpoint(_type)?|backend|label|model(_id)?|tokenizer(_id)?|burstiness|duration|seed"
    r"|completed|failed|rtfx|best_of|use_beam_search|ignore_eos|temperature|run_number|tp|pp"
    r"|benchmark_name|tensor_parallel_size|pipeline_parallel_size|ttfts|itls|errors|latencies"
    r"|start_times|queue_times|generated_texts|rps_change_events"
)


def swept_fields(record: Row) -> Row:
    """The fields of a row that a sweep's options stand for. Others make up `server_settings`."""
    if MARK not in record:
        return {}
    options = {name.lstrip("-_").replace("-", "_"): value for name, value in record.items()}
    fields: dict[str, Any] = {f: options[name] for name, f in _FIELDS.items() if name in options}
    fields |= {name: options[name] for name in ("tp", "pp", "dp") if name in options}
    fields |= {name: v for name, v in options.items() if name.startswith(("random_", "dataset_"))}
    own = (f"{n}={v}" for n, v in options.items() if v is not None and not _CLIENTS.fullmatch(n))
    return fields | {"server_settings": " ".join(sorted(own)) or None}
