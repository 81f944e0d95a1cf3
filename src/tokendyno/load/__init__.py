"""The load client. `load.api.measure` is the way in."""
