"""The steps of the GitHub workflows, and the workflows that call them."""
