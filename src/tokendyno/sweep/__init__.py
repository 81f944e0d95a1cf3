"""Measures the points that have no valid result yet. `control.controller.open_sweep` is the way in.

control/     decides what to measure and what to reuse, starts jobs, and follows them
executors/   start workers, here or on a cluster
worker/      starts one server, measures its points, and stores each result
jobs/        the files through which those three talk
"""
