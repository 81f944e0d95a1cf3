"""Lists the keys of a JSON value, to hold them against a promise."""


def keys_in(value, above=""):
    """Every key, with those above it, such as "launch.argv". A list stands for its items."""
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, above)}
    if not isinstance(value, dict):
        return set()
    below = (keys_in(item, f"{above}{name}.") for name, item in value.items())
    return {f"{above}{name}" for name in value}.union(*below)
