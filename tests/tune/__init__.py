"""`tune`, physics, causes and sizing."""
