"""Weights from a Hugging Face repository, named as `owner/name` or `owner/name@revision`."""

import os
import re

from tidegate.errors import InputError

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"
PROCESSOR_FILE = "preprocessor_config.json"


def download(reference: str, name: str, needed: bool = True) -> str | None:
    """The cached copy if there is one, so that a rerun is instant and needs no network.

    None if the repository lacks a file that is not `needed`.
    """
    import huggingface_hub as hub
    from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError

    repository, _, revision = reference.partition("@")
    try:
        cached = hub.try_to_load_from_cache(repository, name, revision=revision or None)
        if isinstance(cached, str):
            return cached
        # None means never asked for; a file that the repository lacks is remembered as such.
        if cached is not None and not needed:
            return None
        return str(hub.hf_hub_download(repository, name, revision=revision or None))
    except Exception as error:  # The client's HTTP library, and so its errors, vary by release.
        # A repository may lack a config; one that cannot be reached is another matter.
        is_absent = isinstance(error, EntryNotFoundError)
        if is_absent and not needed and not isinstance(error, LocalEntryNotFoundError):
            return None
        reason = re.split(r"\n|\.(?:\s|$)", str(error).strip())[0] or type(error).__name__
        checks = "the name, the revision (a branch, a tag or a whole commit hash)"
        raise InputError(
            f"model.weights: cannot fetch {reference} from Hugging Face: {reason}.\n"
            f"Check {checks if revision else 'the name'} and the connection (a private repository "
            f"needs HF_TOKEN), or download its {WEIGHTS_FILE} and JSON files and give the path of "
            "the first."
        ) from error


def pinned(reference: str, downloaded: str) -> str:
    """`owner/name@commit` of a file in the client's cache, whose folder is named for the commit."""
    return f"{reference.partition('@')[0]}@{os.path.basename(os.path.dirname(downloaded))}"
