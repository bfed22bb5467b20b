"""Changes an index in place, through the store's commit protocol."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sts_encoder.errors import InputError
from sts_encoder.search.files import FORMAT, MANIFEST, Manifest, generation_of
from sts_encoder.search.remote import copy_for, fetch_index
from sts_encoder.search.snapshot import Snapshot
from sts_encoder.store.commit import OvertakenError
from sts_encoder.store.disk import write_bytes
from sts_encoder.store.ledger import Kind, Ledger, open_ledger
from sts_encoder.store.locations import Location, PathLike
from sts_encoder.store.locks import locked
from sts_encoder.store.staging import staging_area


def _contents(stored: bytes, place: object) -> tuple[int, list[str]]:
    manifest = Manifest.parse(stored, place)
    return manifest.generation, list(manifest.files)


_KIND = Kind(FORMAT, _contents, generation_of, "change a copy of the index on a disk, and upload that")


class Writer:
    """`index` is what is being changed. New files are written to `folder`."""

    def __init__(self, ledger: Ledger, index: Snapshot, folder: Path) -> None:
        self._ledger, self.place, self.index, self.folder = ledger, ledger.place, index, folder
        self._generation = index.manifest.generation + 1

    def new_suffix(self) -> str:
        """Random, so that two racing runs on a store without locks never write the same file."""
        return f"-{self._generation:06}-{uuid.uuid4().hex[:8]}"

    def commit(self, manifest: Manifest) -> Manifest:
        manifest = replace(manifest, generation=self._generation)
        self._ledger.commit(Location.of(self.folder), content := manifest.to_bytes())
        if not self.place.is_local:
            # The cache gets what we uploaded, so that it need not come back, and loses what was removed.
            with suppress(OSError):
                write_bytes(self.folder / MANIFEST, content)
                shutil.move(self.folder, copy_for(self.place, content).with_suffix(".new"))
            fetch_index(self.place)
        return manifest


@contextmanager
def writing(path: PathLike) -> Iterator[Writer]:
    place = Location.of(path)
    if (ledger := open_ledger(place, _KIND)).stored is None:
        raise InputError(f"{place} holds no index: first build one there, without --add or --remove")
    with ExitStack() as stack:
        if place.is_local:
            _contents(
                ledger.stored, place
            )  # before the lock's file is made in what may be someone else's folder
            stack.enter_context(locked(folder := Path(place.path), place.label))
            ledger, index = open_ledger(place, _KIND), Snapshot.open(folder)
        else:
            index = Snapshot.open(fetch_index(place))
            (folder := stack.enter_context(staging_area(Location.of(index.folder))) / "new").mkdir()
            if ledger.stored != FORMAT.load(index.folder):
                raise OvertakenError(f"{place} was changed by another run while this one started: run again")
        ledger.begin()
        try:
            yield Writer(ledger, index, folder)
        except BaseException:
            with suppress(OSError, InputError):
                ledger.sweep()
            raise
