"""Measures the points that have no valid result yet. `controller.open_sweep` is the way in.

In the controller's process:
    selection, goals, ledger     what each point needs, and what is reused
    revisions, exports           the files of points that are not the working tree's
    preflight, order, dispatch   checks, the order of launches, and their jobs
    following, peers, runs       jobs as they go, other runs beside this one, and a run's end
    executor, local, slurm       what starts workers; `spawner` and `cores` help `local`
    reporter, summary, gpu_time  what is told while it goes, and after
In a worker's:
    worker, clients, edits, attempt, recording
Between the two, only files:
    work, job, events, locks
On top of a sweep:
    ab and its matching, bisect, search, detached
"""
