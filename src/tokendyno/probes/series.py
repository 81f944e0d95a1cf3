"""The old names of `timeline`, until nothing imports them."""

from tokendyno.probes.timeline import Timeline as Series
from tokendyno.probes.timeline import mean_over, peak_in
from tokendyno.probes.timeline import timeline_of as series_of

__all__ = ["Series", "mean_over", "peak_in", "series_of"]
