"""The command line's commands as objects, for tests that read their flags."""

from functools import cache

from tokendyno.cli.main import COMMANDS, command_named


@cache
def every_command():
    """Each command that can be run, by its words, such as "config bump"."""
    found = {}
    for name in COMMANDS:
        command = command_named(name)
        inner = getattr(command, "commands", {"": command})
        found |= {f"{name} {word}".strip(): each for word, each in inner.items()}
    return found
