"""Turns a throughput in tokens/s/GPU into money and energy.

The pages repeat these in dashboard/assets/figures.js, and a test holds the two together.
"""


def dollars_per_million_tokens(throughput: float, dollars_per_gpu_hour: float) -> float:
    return dollars_per_gpu_hour * 1e6 / (3600 * throughput)


def tokens_per_second_per_megawatt(throughput: float, kw_per_gpu: float) -> float:
    return 1000 * throughput / kw_per_gpu


def provisioned_joules_per_token(throughput: float, kw_per_gpu: float) -> float:
    return 1000 * kw_per_gpu / throughput
