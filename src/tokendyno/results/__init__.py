"""What is done with stored results: comparisons, estimates, promotion and retraction."""
