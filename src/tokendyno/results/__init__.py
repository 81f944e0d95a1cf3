"""What is done with stored results: comparisons, estimates, summaries and promotion."""
