"""Reviews a change against the rules."""
