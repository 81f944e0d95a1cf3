"""What a workspace declares: master files, runners and settings."""
