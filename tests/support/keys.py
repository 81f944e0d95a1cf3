"""Lists the keys of a JSON value, to hold them against a promise."""

KINDS = {
    bool: "bool",
    int: "number",
    float: "number",
    str: "text",
    list: "list",
    dict: "object",
    type(None): "",
}


def kinds_in(value, above=""):
    """Each key, such as "launch.argv", with the kind of its value. A list stands for its items."""
    if isinstance(value, list):
        return {pair for item in value for pair in kinds_in(item, above)}
    items = value.items() if isinstance(value, dict) else ()
    below = (kinds_in(item, f"{above}{name}.") for name, item in items)
    return {(f"{above}{name}", KINDS[type(item)]) for name, item in items}.union(*below)


def keys_in(value):
    return {key for key, _ in kinds_in(value)}
