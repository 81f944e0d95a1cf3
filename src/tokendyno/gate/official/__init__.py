"""Reads the engines' own recipes: how each says that a model should be served."""
