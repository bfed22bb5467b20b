"""Memory mapping needs a local disk, so an index on an object store is copied to the cache, once."""

from contextlib import suppress
from pathlib import Path

from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder
from sts_encoder.search.files import MANIFEST
from sts_encoder.store.locations import Location, first_line
from sts_encoder.store.manifest import sha256
from sts_encoder.store.remote import download_folder
from sts_encoder.store.staging import staging_area


def fetch_index(uri: str) -> Path:
    """A local folder with the index. A copy is named after its manifest, so a rebuilt one is fetched anew."""
    place = Location.of(uri)
    if place.is_local:
        return Path(place.path)
    folder = cache_folder() / "indexes" / _name_of(place)
    if not folder.exists():
        with staging_area(Location.of(folder)) as area:
            download_folder(place, area / "index")
            # An index that was replaced meanwhile would otherwise stay in the cache as a damaged one.
            if not (area / "index" / MANIFEST).exists() or _name_of(place) != folder.name:
                raise InputError(f"{place} was replaced while it was being fetched: run again")
            # Another process may have fetched it meanwhile.
            with suppress(OSError):
                (area / "index").rename(folder)
    return folder


def _name_of(index: Location) -> str:
    try:
        with (index / MANIFEST).open() as manifest:
            return sha256(manifest.read())[:16]
    except OSError as error:
        raise InputError(
            f"cannot read {index / MANIFEST} ({first_line(error)}): name a folder that `sts index` wrote"
        ) from None
