"""Copies entries between stores: through a folder, an archive or S3."""
