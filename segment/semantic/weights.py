"""Finding the network's weights: in the user's folder, in the hub's cache, or by downloading them.

This is the only module that opens a connection.
"""

import hashlib
import os
from functools import cache
from pathlib import Path

from segment.arrays import Array
from segment.errors import SetupError, require_extra
from segment.notices import notify

NETWORK = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
FOLDER_VARIABLE = "SEGMENT_SEMANTIC_MODEL"

_FILE = "model.safetensors"
_ADDRESS = f"https://huggingface.co/{NETWORK}/resolve/{REVISION}/{_FILE}"


def load_weights() -> dict[str, Array]:
    """Return the network's arrays by name. They are downloaded if need be, and read only once."""
    return _read(fetch_weights())


def fetch_weights() -> Path:
    """Return the path of the weights, after downloading them if they are not on this machine."""
    require_extra("the network", "semantic", SetupError)
    return local_weights() or _download()


def local_weights() -> Path | None:
    """Return the path of the weights if they are on this machine. It opens no connection."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        if not (path := Path(folder).expanduser() / _FILE).is_file():
            raise SetupError(
                f"{FOLDER_VARIABLE} names {folder}, which is no folder with a {_FILE}; "
                f"save {_ADDRESS} there"
            )
        return path
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(NETWORK, _FILE, revision=REVISION)
    return Path(cached) if isinstance(cached, str) else None


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    notify(f"downloading the network {NETWORK} (88 MB, Apache-2.0) from huggingface.co, just once")
    try:  # The client shows the progress bar.
        return Path(hf_hub_download(NETWORK, _FILE, revision=REVISION, token=False))
    except Exception as error:  # The client's HTTP library, and so its errors, vary by release.
        raise SetupError(
            f"cannot download the network {NETWORK} ({type(error).__name__}); go online, or save "
            f"{_ADDRESS} in a folder and name that in the variable {FOLDER_VARIABLE}"
        ) from error


@cache
def _read(path: Path) -> dict[str, Array]:
    from safetensors.numpy import load_file

    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise SetupError(f"cannot read the network {path}: {error.strerror}") from error
    if checksum != SHA256:
        raise SetupError(
            f"{path.resolve()} is damaged or is not {NETWORK}, as its checksum is wrong; "
            f"delete it, or replace it with {_ADDRESS}"
        )
    return load_file(path)
