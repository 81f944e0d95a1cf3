"""Where huggingface_hub keeps models. It is imported late, since that is slow."""

from pathlib import Path


def hub_cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).absolute()


def cached_snapshot(repository: str, revision: str = "main") -> Path | None:
    """The cache's folder of a model, however few of its files are there. It bears the commit."""
    from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(
            repository, revision=revision, local_files_only=True, ignore_patterns="*"
        )
    except (OSError, ValueError):
        return None
    return Path(folder)
