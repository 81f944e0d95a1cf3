"""The controller: decides what to measure, starts jobs, and follows them to their end."""
