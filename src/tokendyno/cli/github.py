"""`tokendyno github`: the steps of the workflows that `init --github` writes."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tokendyno.analysis.verdict_text import headline, markdown
from tokendyno.base.errors import Failure
from tokendyno.base.git import folder_in_repository
from tokendyno.cli.common import new_app, not_negative
from tokendyno.cli.output import note
from tokendyno.cli.run import run_points
from tokendyno.cli.selection import select
from tokendyno.gate.review.findings import as_annotations, has_errors
from tokendyno.github import asking, bumping, forks, parts, publishing, sweeping
from tokendyno.github import label as labels
from tokendyno.github.gating import gate_pull
from tokendyno.github.job import add_summary, forget_credentials, read_job, set_output
from tokendyno.github.link import fill_in_link
from tokendyno.github.pages import BRANCH
from tokendyno.github.remote import check_out_submodules
from tokendyno.github.results import keep_outside_checkout
from tokendyno.github.reuse import settle
from tokendyno.github.sweeping import chosen
from tokendyno.model.summary import summary_text
from tokendyno.results.sides import endpoint_verdicts
from tokendyno.store.store import open_store

app = new_app()


@app.callback(no_args_is_help=True)
def github() -> None:
    """The steps of the GitHub workflows. Each reads the event file and GITHUB_* variables."""


@app.command()
def gate() -> None:
    """Review the pull request, and set its comment and status."""
    job = read_job(Path.cwd())
    if (findings := gate_pull(job)) is None:
        print("The pull request is closed, so it is not reviewed.")
        return
    print(as_annotations(findings, folder_in_repository(job.root)))
    # After a comment, a failed job would be held against the default branch.
    raise typer.Exit(int(has_errors(findings) and not job.event.issue))


@app.command()
def admit(
    label: Annotated[str, typer.Option(metavar="NAME", help="The label that asks.")] = "sweep",
) -> None:
    """Set the output "sweep", if a maintainer asked for this commit."""
    decision = labels.admit(read_job(Path.cwd()), label)
    set_output("sweep", decision.sweep)
    print(decision.why)


@app.command()
def divide() -> None:
    """Set the output "runners" to those whose fleets have points to measure."""
    division = parts.divide(read_job(Path.cwd()))
    for name, value in division._asdict().items():
        set_output(name, value)
    runners = ", ".join(division.runners)
    print(f"Runners: {runners}." if runners else "There is no point to measure.")


@app.command()
def prepare() -> None:
    """Pull the results, and check out the commit to measure."""
    print(f"Checked out {sweeping.prepare(read_job(Path.cwd()))}.")
    if complaint := check_out_submodules(Path.cwd()):
        note(f"warning: {complaint}")


@app.command()
def sweep(
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Top each point up to N valid measurements.")
    ] = 1,
    max_age: Annotated[
        float | None,
        typer.Option(metavar="DAYS", callback=not_negative, help="Reuse nothing older than this."),
    ] = None,
) -> None:
    """Measure a request's points, a merge's, or on a schedule all."""
    job = read_job(Path.cwd())
    forget_credentials()
    keep_outside_checkout()
    points, options = chosen(job, select(), repeats, max_age)
    points, run_id = parts.own_share(job.root, points), parts.open_run(job.root)
    options = replace(options, is_part=bool(run_id))
    if not points:
        print("There is no point to measure.")
        return
    run = run_points(points, options, run_id=run_id)
    if history := endpoint_verdicts(open_store(job.root), run):
        add_summary(f"### Endpoints, against their last runs\n\n{markdown(history)}")
        if history.regressed:
            print(f"::warning::An endpoint has got worse: {headline(history)}")
    if run.state != "finished":
        raise typer.Exit(1)


@app.command()
def save() -> None:
    """Push what was measured, however the sweep ended."""
    print(f"Entries pushed: {sweeping.save(read_job(Path.cwd()))}.")
    parts.hand_on(Path.cwd())


@app.command()
def gather() -> None:
    """Make one run of the parts that several runners measured."""
    print(summary_text(parts.gather(read_job(Path.cwd()).root)))


@app.command()
def pack() -> None:
    """Pack a fork's earlier results for its sweep, which has no key to the store."""
    print(f"Measurements packed: {forks.pack(read_job(Path.cwd()))}.")


@app.command()
def collect() -> None:
    """Push the unofficial run that a fork's sweep packed, and nothing else."""
    print(f"Entries pushed: {forks.collect(read_job(Path.cwd()))}.")


@app.command()
def promote() -> None:
    """Obey /reuse-sweep-run, and set the output "measure"."""
    settled = settle(read_job(Path.cwd()))
    set_output("measure", settled.measure)
    print(settled.told)


@app.command()
def link() -> None:
    """Push the merged pull request's link into the changelog."""
    print(f"Entries linked: {fill_in_link(read_job(Path.cwd()))}.")


@app.command()
def publish() -> None:
    """Publish the report, and tell open pull requests of their runs."""
    if url := publishing.publish(read_job(Path.cwd())):
        print(f"Published the report at {url}")
    else:
        print(f"::warning::The report is not served. In Settings > Pages, deploy from {BRANCH}.")


@app.command()
def answer() -> None:
    """Do what a maintainer's comment "/tokendyno ..." asks, and reply."""
    print(asking.answer(read_job(Path.cwd())) or "That is no maintainer's command.")


@app.command()
def bump(
    most: Annotated[
        int, typer.Option(min=1, metavar="N", help="Open no more than this many at a time.")
    ] = 10,
) -> None:
    """Open a pull request for each config whose image has a newer release."""
    opened, problems = bumping.propose_bumps(read_job(Path.cwd()), most)
    print("\n".join(f"Opened {url}" for url in opened) or "There is nothing new to propose.")
    if problems:
        raise Failure("\n".join(problems))
