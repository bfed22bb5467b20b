"""Memory mapping needs a local disk, so an index on an object store is copied to the cache, once."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pyarrow.fs as pafs

from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder
from sts_encoder.search.files import MANIFEST, MODEL, Manifest
from sts_encoder.store.disk import write_bytes
from sts_encoder.store.locations import Location, first_line
from sts_encoder.store.manifest import sha256
from sts_encoder.store.remote import download_folder, each_at_once
from sts_encoder.store.staging import staging_area


def fetch_index(uri: str | Location) -> Path:
    """A local folder with the index as it is now.

    It takes what it can from earlier copies, which are then erased, since they may hold removed rows.
    """
    place = Location.of(uri)
    if place.is_local:
        return Path(place.path)
    while not (folder := copy_for(place, stored := _read_manifest(place))).exists():
        earlier = list(folder.parent.glob(f"{_name_of(place)}-*"))
        with staging_area(Location.of(folder)) as area:
            try:
                _assemble(area / "index", place, stored, earlier)
            except OSError:
                if _read_manifest(place) == stored:
                    raise
            # An index that was replaced meanwhile would otherwise stay in the cache as a damaged one.
            if _read_manifest(place) != stored:
                continue
            # Another process may have fetched it meanwhile.
            with suppress(OSError):
                (area / "index").rename(folder)
            for copy in set(earlier) - {folder}:
                with suppress(OSError):
                    copy.rename(area / copy.name)
        break
    return folder


def copy_for(place: Location, manifest: bytes) -> Path:
    return cache_folder() / "indexes" / f"{_name_of(place)}-{sha256(manifest)[:16]}"


def _assemble(folder: Path, place: Location, stored: bytes, earlier: list[Path]) -> None:
    folder.mkdir()
    write_bytes(folder / MANIFEST, stored)
    manifest = Manifest.read(folder)
    for copy in earlier:
        with suppress(OSError, InputError):
            _link_same(copy, folder, manifest)
    if not (folder / MODEL).exists():
        download_folder(place / MODEL, folder / MODEL)
    each_at_once(
        lambda name: pafs.copy_files(
            (place / name).path, str(folder / name), place.filesystem, pafs.LocalFileSystem()
        ),
        [name for name in manifest.files if not (folder / name).exists()],
    )


def _link_same(copy: Path, folder: Path, manifest: Manifest) -> None:
    theirs = Manifest.read(copy)
    held = theirs.files
    for name, entry in manifest.files.items():
        if held.get(name) == entry:
            with suppress(OSError):
                os.link(copy / name, folder / name)
    if theirs.model_fingerprint == manifest.model_fingerprint and not (folder / MODEL).exists():
        shutil.copytree(copy / MODEL, folder / "linked", copy_function=os.link).rename(folder / MODEL)


def _name_of(place: Location) -> str:
    return sha256(place.uri.encode())[:16]


def _read_manifest(index: Location) -> bytes:
    try:
        with (index / MANIFEST).open() as manifest:
            return bytes(manifest.read())
    except OSError as error:
        raise InputError(
            f"cannot read {index / MANIFEST} ({first_line(error)}): name a folder that `sts index` wrote"
        ) from None
