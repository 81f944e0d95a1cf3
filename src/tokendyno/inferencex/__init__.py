"""InferenceX's own formats: its benchmark scripts, its matrix and its flat result rows."""
