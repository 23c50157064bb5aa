"""A model's two files, from the Hugging Face Hub into its standard cache. No other file of a repository is touched."""

import json
import re
from pathlib import Path

from rich.filesize import decimal

from pointop.data.cache import file_digest
from pointop.errors import PointopError
from pointop.progress import say, warn
from pointop.zoo.config import CONFIG, MAX_CONFIG_BYTES, WEIGHTS, read_config
from pointop.zoo.hub import HubUnreachable, hub_errors
from pointop.zoo.plausible import require_plausible

PATIENCE_SECONDS = 20


def fetch(name: str, refresh: bool) -> Path:
    """The folder of "owner/name" or "owner/name@revision"."""
    from huggingface_hub import try_to_load_from_cache

    repo, _, revision = name.partition("@")
    if ".." in revision or revision.startswith("/"):
        raise PointopError(f"'{revision}' is no name of a branch, tag or commit.")
    with hub_errors(repo):
        known = [try_to_load_from_cache(repo, file, revision=revision or None) for file in (CONFIG, WEIGHTS)]
    cached = Path(str(known[0])).parent if all(isinstance(path, str) for path in known) else None
    if cached and not refresh:
        return cached
    try:
        with hub_errors(repo):
            return _download(repo, revision or None, name)
    except HubUnreachable as error:
        if cached is None:
            raise
        warn(f"{error} The copy in the cache is used.")
        return cached


def _look_up(repo: str, revision: str | None, file: str) -> tuple[str, int]:
    """The commit, and the file's size. Unlike a download, this does not go on trying a server that is not there."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    found = get_hf_file_metadata(hf_hub_url(repo, file, revision=revision), timeout=PATIENCE_SECONDS)
    # Both become names in the cache.
    named = re.fullmatch("[0-9a-f]{40}", found.commit_hash or "") and re.fullmatch(r"[\w-]+", found.etag or "")
    if not named or found.size is None:
        raise PointopError(f"The Hub's answer for {repo} lacks a valid commit, tag or size. Check HF_ENDPOINT.")
    return str(found.commit_hash), found.size


def _download(repo: str, revision: str | None, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    commit, size = _look_up(repo, revision, CONFIG)
    if size > MAX_CONFIG_BYTES:
        raise PointopError(f"{name}: its {CONFIG} is larger than the limit of {MAX_CONFIG_BYTES >> 20} MB.")
    folder = Path(hf_hub_download(repo, CONFIG, revision=commit, force_download=True)).parent
    config = read_config(folder, f"The {CONFIG} of {name}")
    if re.search(r"(?<!\\)\\u00[0189]", json.dumps(config.model_dump(mode="json"))):
        (folder / CONFIG).unlink()
        raise PointopError(f"The {CONFIG} of {name} holds control characters, which could steer your terminal.")
    _, size = _look_up(repo, commit, WEIGHTS)
    require_plausible(config, size, name)
    weights = folder / WEIGHTS
    if not weights.exists() or file_digest(weights) != config.weights_sha256:
        say(f"Pulling {repo}@{commit}: {decimal(size)}")
        hf_hub_download(repo, WEIGHTS, revision=commit, force_download=weights.exists())
        if file_digest(weights) != config.weights_sha256:
            weights.resolve().unlink()
            weights.unlink(missing_ok=True)
            raise PointopError(f"{name} is corrupt: the SHA-256 of its {WEIGHTS} is not that in its {CONFIG}.")
    # Only now is the branch's name pointed at this commit, so a pull that fails leaves the last good one in use.
    hf_hub_download(repo, CONFIG, revision=revision)
    return folder
