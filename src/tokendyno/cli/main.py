"""Finds the command, runs it, and turns errors into messages and exit statuses."""

import atexit
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from tokendyno import __version__
from tokendyno.base.errors import Failure, InputError
from tokendyno.cli.output import mask_output, note, printable
from tokendyno.cli.usage import usage_mistake

_SECTIONS = {
    "Start": {
        "demo": "Run a real sweep on this machine's CPU, and write its report.",
        "init": "Write a small workspace that runs as it is.",
        "doctor": "Check what a sweep needs, and say how to fix what is missing.",
    },
    "Measure": {
        "plan": "Show points, their commands and what is already measured.",
        "run": "Measure the points that have no valid result yet.",
        "status": "Show the runs and jobs that are going.",
        "logs": "Print the logs of a run.",
        "cancel": "Stop a run and its jobs.",
        "load": "Measure a server that is already running.",
        "search": "Find the most load that meets an objective.",
        "tune": "Find a config's best settings, prove them, and write them.",
    },
    "Read results": {
        "runs": "List runs.",
        "show": "Show a run or a point, and how to reproduce it.",
        "report": "Write the dashboard as one HTML file.",
        "serve": "Serve the dashboard.",
        "cost": "Rank hardware by cost, at an interactivity or a rate of requests.",
    },
    "Make and judge a change": {
        "config": "Bump, clone or add a config.",
        "changelog": "Add or repair changelog entries.",
        "diff": "Say what a change does to each config.",
        "gate": "Review a change.",
        "compare": "Say whether a run is better or worse than another.",
        "ab": "Measure two configs or revisions in turns, and compare them.",
        "bisect": "Find the first bad image, or commit of an engine.",
    },
    "Keep results": {
        "promote": "Make a run's results official.",
        "retract": "Withdraw a run or a measurement.",
        "push": "Copy results to a folder, an archive or S3.",
        "pull": "Copy results from a folder, an archive or S3.",
        "import": "Read the results of other tools.",
        "export": "Print results as JSON or CSV.",
    },
    "In workflows": {
        "github": "Do the steps of the GitHub workflows.",
        "matrix": "Print the rows of InferenceX's matrix generator.",
    },
}
# A command's module is imported only when it runs, which keeps start-up short.
COMMANDS = {name: text for section in _SECTIONS.values() for name, text in section.items()}

_CLOSED_PIPE = 141  # What a shell reports for SIGPIPE.


class _LazyGroup(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                _flush_output()
        except BrokenPipeError:  # The reader has had enough, as `head` does.
            raise typer.Exit(_CLOSED_PIPE) from None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands[args[0]] = command_named(args[0])
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])


def _flush_output() -> None:
    """Fail now, and once, where Python would complain as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def command_named(name: str) -> Any:
    module = importlib.import_module(f"tokendyno.cli.{'import_' if name == 'import' else name}")
    return typer.main.get_command(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tokendyno {__version__}")
        raise typer.Exit


app = typer.Typer(cls=_LazyGroup, rich_markup_mode=None, no_args_is_help=True)


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
def _root(
    ctx: typer.Context,
    folders: Annotated[
        list[Path] | None,
        typer.Option("-C", metavar="DIR", help="Work as if started in this workspace."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Continuous benchmarks for LLM inference engines."""
    for folder in folders or ():
        try:
            if ctx.invoked_subcommand in ("init", "demo"):
                folder.mkdir(parents=True, exist_ok=True)
            os.chdir(folder)
        except OSError as error:
            raise InputError(f"-C {folder}: {error.strerror}. Name a workspace's folder.") from None
        os.environ["PWD"] = os.getcwd()
    if ctx.invoked_subcommand not in ("init", "demo", "load"):
        _note_workspace_above(Path.cwd())


def _note_workspace_above(here: Path) -> None:
    if any(os.path.exists(here / name) for name in ("tokendyno.yaml", "configs")):
        return
    if above := next((p for p in here.parents if os.path.exists(p / "tokendyno.yaml")), None):
        note(f"note: this folder is inside a workspace. To use that, add -C {above}")


def _folders_first(args: list[str]) -> list[str]:
    """Let -C come after the command's name too."""
    end = args.index("--") if "--" in args else len(args)
    if "-C" not in args[: end - 1]:
        return args
    at = args.index("-C")
    return args[at : at + 2] + _folders_first(args[:at] + args[at + 2 :])


def main() -> None:
    gc.set_threshold(500_000)  # A catalog is many small objects and no garbage.
    atexit.register(gc.freeze)  # Collecting at exit would take a sixth of a short command.
    mask_output()
    group: Any = typer.main.get_command(app)
    for name, summary in COMMANDS.items():
        group.add_command(TyperCommand(name, help=summary))
    try:
        sys.exit(group.main(_folders_first(sys.argv[1:]), "tokendyno", standalone_mode=False))
    except typer.TyperException as error:
        note(usage_mistake(error))
        sys.exit(2)
    except InputError as error:
        note(str(error))
        sys.exit(2)
    except Failure as error:
        sys.exit(printable(str(error)))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else str(error))
