"""`tokendyno tune`: finds a config's best settings, proves them, and writes them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from tokendyno.analysis.slo import parse_objectives
from tokendyno.analysis.verdicts import BETTER, MARGIN
from tokendyno.base.errors import InputError
from tokendyno.cli.changes import Pr
from tokendyno.cli.common import Json, Key, Objectives, new_app, positive, resumable
from tokendyno.cli.compare import Margin
from tokendyno.cli.output import note, print_json, warn
from tokendyno.cli.progress import showing_progress
from tokendyno.cli.selection import option_in
from tokendyno.cli.trials import print_trials
from tokendyno.experiments.tune import tuning
from tokendyno.experiments.tune.arms import frontier_arms
from tokendyno.experiments.tune.bench import Bounds
from tokendyno.experiments.tune.points import SettingPlanner
from tokendyno.experiments.tune.proof import ROUNDS
from tokendyno.experiments.tune.space import Knob, knob_of, overrides_for
from tokendyno.experiments.tune.tuning import Tuned, TuneRequest
from tokendyno.gate.edit.configs import Edited
from tokendyno.gate.edit.record import EntryOptions
from tokendyno.gate.edit.tuned import drafted_tuning, write_tuned
from tokendyno.model.summary import summary_text
from tokendyno.plan.planned import Planned

app = new_app()


@app.command()
def tune(
    key: Key,
    tried: Annotated[
        list[str] | None,
        typer.Option(
            "--try", metavar="NAME=A,B", help="Values of a flag, env.NAME, image or a size as tp."
        ),
    ] = None,
    slo: Objectives = None,
    max_conc: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="With --slo, the most load; by default the arm's."),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="GPU-HOURS", callback=positive, help="The most that it may all cost."),
    ] = None,
    max_launches: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="The most servers before the proof.")
    ] = None,
    parallel: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Trials at a time; up to 4 by default.")
    ] = None,
    margin: Margin = MARGIN,
    force: Annotated[bool, typer.Option("--force", help="Reuse no earlier trial.")] = False,
    write: Annotated[
        bool, typer.Option("--write", help="Edit the recipe, arms and changelog for a proven gain.")
    ] = False,
    pr: Pr = None,
    as_json: Json = False,
) -> None:
    """Search a config's settings, and set the winner against today's in fresh rounds.

    With no --try, it tries what the recipe or its base suggests.
    """
    root, objectives = Path.cwd(), parse_objectives(slo or ())
    if max_conc and not objectives:
        raise InputError("--max-conc goes with --slo. Without that, the config's own loads count.")
    knobs = _knobs(tried or ())
    planner = SettingPlanner(
        root, key, knobs, ladders=bool(objectives), max_conc=max_conc, warn=warn
    )
    if write:
        _check_writable(root, planner)
    asked = TuneRequest(
        objectives=objectives,
        bounds=Bounds(budget, max_launches),
        width=parallel,
        force=force,
        margin=margin,
    )
    edited = Edited()
    with resumable(forced=force), showing_progress() as reporter:
        tuned = tuning.tune(root, planner, asked, reporter)
        try:
            if write and tuned.proof.verdict == BETTER:
                points = frontier_arms(root, planner, tuned, asked, reporter)
                entry = EntryOptions(pr, [_remark(tuned)])
                edited = write_tuned(root, overrides_for(tuned.best), points, entry)
        finally:  # The answer has cost GPU hours, whatever becomes of the edit.
            _print(tuned, edited, as_json)
            if edited.files:
                note("\n".join([f"Wrote {', '.join(edited.files)}.", *edited.notes]))
            elif write:
                note("Nothing was written.")


def _knobs(texts: Sequence[str]) -> list[Knob]:
    values: dict[str, list[Any]] = {}
    for text in texts:
        name, equals, listed = text.partition("=")
        parts = list(_split(listed)) if equals else ["true"]
        if not (name.strip("- ") and all(parts)):
            raise InputError(f"--try {text}: write NAME=A,B. The value null leaves a setting out.")
        own = values.setdefault(name.strip().removeprefix("--"), [])
        own += [option_in(f"{name}={part}")[1] for part in parts]
    knobs = []
    for name, own in values.items():
        try:
            knobs.append(knob_of(name, own))
        except ValueError as error:
            raise InputError(f"--try {name}: {error}") from None
    return knobs


def _split(text: str) -> Iterator[str]:
    """At the commas outside quotes and brackets, since a value may be JSON."""
    depth, is_quoted, start = 0, False, 0
    for at, character in enumerate(f"{text},"):
        is_quoted ^= character == '"'
        depth += 0 if is_quoted else (character in "[{") - (character in "]}")
        if character == "," and (at == len(text) or not (depth or is_quoted)):
            yield text[start:at].strip()
            start = at + 1


def _check_writable(root: Path, planner: SettingPlanner) -> None:
    """Try the edit on some setting now, and not only after the GPU hours."""
    space = planner.space
    values = space.values(
        tuple(
            (at + 1) % len(knob.values) for knob, at in zip(space.knobs, space.today, strict=True)
        )
    )
    points: Sequence[Planned] = ()
    with suppress(InputError):
        points = planner.planned(values)
    if points:
        drafted_tuning(root, overrides_for(values), points)


def _remark(tuned: Tuned) -> str:
    proof = tuned.proof
    if proof.change is None:
        return f"Tuned: {proof.reason}"
    interval = f"95% interval {proof.low:+.1%} to {proof.high:+.1%}"
    return f"Tuned: throughput per GPU {proof.change:+.1%} ({interval}) in {ROUNDS} fresh rounds"


def _print(tuned: Tuned, edited: Edited, as_json: bool) -> None:
    if as_json:
        note(tuned.conclusion)
        best = overrides_for(tuned.best)
        print_json(
            {
                "best": {name: getattr(best, name) for name in ("args", "env", "image", "sizes")},
                **tuned.proof._asdict(),
                **asdict(tuned.tuning),
                "trials": list(map(asdict, tuned.tuning.trials)),
                "runs": [run.id for run in tuned.runs],
                "written": edited.files,
            }
        )
    else:
        print_trials(tuned.tuning)
        print(f"\n{tuned.conclusion}", *map(summary_text, tuned.runs), sep="\n")
