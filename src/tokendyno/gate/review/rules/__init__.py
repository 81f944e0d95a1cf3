"""The rules of the review, a file per family. Each is a function from a change to findings."""
