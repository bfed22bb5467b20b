"""Memory mapping needs a local disk, so an index on an object store is copied to the cache, once."""

import contextlib
import hashlib
import tempfile
from pathlib import Path

import pyarrow.fs as pafs

from sts_encoder.errors import InputError
from sts_encoder.io import Location
from sts_encoder.io.locations import first_line
from sts_encoder.machine import cache_folder
from sts_encoder.search.files import MANIFEST, MODEL


def fetch_index(uri: str) -> Path:
    """A local folder with the index. A copy is named after its manifest, so a rebuilt one is fetched anew."""
    place = Location.of(uri)
    if place.is_local:
        return Path(place.path)
    try:
        with (place / MANIFEST).open() as manifest:
            folder = cache_folder() / "indexes" / hashlib.sha256(manifest.read()).hexdigest()[:16]
    except OSError as error:
        raise InputError(
            f"cannot read {place / MANIFEST} ({first_line(error)}): name a folder that `sts index` wrote"
        ) from None
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            copy = Path(scratch, "index")
            (copy / MODEL).mkdir(parents=True)
            pafs.copy_files(place.path, str(copy), place.filesystem)
            # Another process may have fetched it meanwhile.
            with contextlib.suppress(OSError):
                copy.rename(folder)
    return folder
