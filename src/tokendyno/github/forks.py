"""Carries results to and from a fork's sweep in an archive, since its job has no key to the store.

A runner is given every secret that its job names, and code on it can read those of any step.
"""

from contextlib import suppress
from pathlib import Path

from tokendyno.base.drafts import scratch_folder
from tokendyno.base.errors import Failure
from tokendyno.base.words import listed
from tokendyno.exchange.transfer import archives
from tokendyno.exchange.transfer.backends import Folder
from tokendyno.github import results
from tokendyno.github.job import FORK_ARCHIVE, WorkflowJob, variable
from tokendyno.model.records import Measurement, Record, Run
from tokendyno.store.entries import Damaged, read_entry
from tokendyno.store.store import Store


def pack(job: WorkflowJob) -> int:
    """Pack the request's valid measurements, so that none is taken twice, and count them."""
    store = results.pulled(job.root)
    runs = results.runs_by_pull(store).get(job.pull.number, ())
    valid = {each.id for run in runs for each in store.results_of_run(run) if each.valid}
    with scratch_folder() as scratch:
        for folder in filter(None, map(store.folder, valid)):
            entry = folder.relative_to(store.path).as_posix()
            Folder(scratch).receive(entry, Folder(store.path))
        archives.pack(scratch, _archive())
    return len(valid)


def collect(job: WorkflowJob) -> int:
    """Push the archive's unofficial runs of this request, and count the entries. Safe to repeat."""
    store = results.pulled(job.root)
    with scratch_folder() as scratch:
        archives.unpack(_archive(), scratch)
        sent, here = Folder(scratch), Folder(store.writable())
        new = {entry for entry in sent.entries() if not here.holds(entry, sent)}
        records: dict[str, Record] = {}
        for entry in new:
            with suppress(Damaged):
                records[entry] = read_entry(sent.root, entry)
        for entry in _allowed(records, store, job.pull.number):
            with suppress(Damaged):
                here.receive(entry, sent)
                new.remove(entry)
    count = results.push(store)
    if new:
        raise Failure(
            f"Left out {listed(sorted(new))}: a fork's sweep may add only whole, unofficial runs "
            "of its own request. Read the fork's change before you reuse any of its results."
        )
    return count


def _allowed(records: dict[str, Record], store: Store, number: int) -> list[str]:
    """No record may take the id of another's, or join a run that is official."""
    runs = [*store.runs(), *(record for record in records.values() if isinstance(record, Run))]
    others = {run.id for run in runs if run.official or run.pull_request != number}

    def is_free(id_: str) -> bool:
        return id_ not in others and not store.results(id=id_)

    own = {run.id for run in runs if is_free(run.id)}
    return [
        entry
        for entry, record in records.items()
        if (isinstance(record, Run) and record.id in own)
        or (isinstance(record, Measurement) and record.run in own and is_free(record.id))
    ]


def _archive() -> Path:
    return Path(variable("RUNNER_TEMP"), FORK_ARCHIVE)
