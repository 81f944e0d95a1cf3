"""A package, so that the browser and the servers end with these tests and not with the session."""
