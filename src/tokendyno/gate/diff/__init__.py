"""Works out what a change does to each config."""
