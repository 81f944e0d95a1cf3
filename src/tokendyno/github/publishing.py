"""Publishes the report, then tells every open pull request of its runs.

GitHub drops a waiting job when another joins its concurrency group. Each does the work of all, so
nothing is lost with it.
"""

from tokendyno.base.errors import Failure
from tokendyno.github import remote, results
from tokendyno.github.comment import set_part
from tokendyno.github.job import WorkflowJob
from tokendyno.github.pages import publish_report
from tokendyno.github.runs_text import runs_text
from tokendyno.results.current import current_here


def publish(job: WorkflowJob) -> str | None:
    """The report's address, if Pages serves it."""
    root, api = job.root, job.api
    remote.check_out(root, remote.fetch_branch(root, job.default_branch))
    store = results.pulled(root)
    by_pull = results.runs_by_pull(store)
    swept = {n: by_pull[n] for pull in api.listed("pulls") if (n := pull["number"]) in by_pull}
    url, faults = None, []
    try:
        url = publish_report(api, root, [runs[-1].id for runs in swept.values()])
    except Failure as error:  # Verdicts are worth telling with no link.
        faults.append(error)
    current = current_here(store)
    for number, runs in swept.items():
        try:
            set_part(api, number, "runs", runs_text(store, runs, current, url))
        except Failure as error:  # One locked conversation must not silence the others.
            faults.append(error)
    if faults:
        raise Failure("\n".join(map(str, faults)))
    return url
