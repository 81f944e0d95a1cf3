"""The worker: starts one server, measures its points, and stores each result."""
