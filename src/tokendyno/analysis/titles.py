"""What a figure's column is called, in every table."""

TITLES = {
    "tput_per_gpu": "in+out tok/s/GPU",
    "median_intvty": "tok/s/user",
    "median_ttft": "TTFT (s)",
    "median_e2el": "E2EL (s)",
}


def change_title(metric: str) -> str:
    """For a column of relative changes, which have no seconds."""
    return (TITLES | {"p99_ttft": "p99 TTFT"}).get(metric, metric).removesuffix(" (s)")
