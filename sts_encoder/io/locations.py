"""Local paths and URIs behind one type."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa
import pyarrow.fs as pafs

from sts_encoder.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """`path` is absolute within `filesystem`. `label` is for messages, and never holds credentials."""

    filesystem: pafs.FileSystem
    path: str
    label: str

    @classmethod
    def of(cls, place: "PathLike | Location") -> "Location":
        if isinstance(place, Location):
            return place
        text = os.fspath(place)
        if not text:
            raise InputError("a path is empty: name a file or folder")
        if text.startswith("file:/"):
            text = unquote(urlsplit(text).path)
        if "://" in text:
            return cls._of_uri(text)
        return cls(pafs.LocalFileSystem(), Path(text).expanduser().absolute().as_posix(), text)

    @classmethod
    def _of_uri(cls, uri: str) -> "Location":
        scheme, _, rest = uri.partition("://")
        address, mark, query = rest.partition("?")
        authority, slash, path = address.partition("/")
        label = f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}".rstrip("/")
        # s3a is Hadoop's name for the same store, so one URI serves both engines.
        arrow_scheme = "s3" if scheme == "s3a" else scheme
        try:
            filesystem, inner = pafs.FileSystem.from_uri(
                f"{arrow_scheme}://{authority}{slash}{quote(path, safe='/%=')}{mark}{query}"
            )
        except (pa.ArrowException, OSError, ValueError, ImportError) as error:
            cause = "Arrow cannot open it" if "@" in authority or query else first_line(error)
            raise InputError(
                f"cannot open {label} ({cause}): use a path or an s3, gs, abfs or hdfs URI"
            ) from None
        return cls(filesystem, inner.rstrip("/"), label)

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, name: str) -> "Location":
        return Location(
            self.filesystem, f"{self.path.rstrip('/')}/{name}", f"{self.label.rstrip('/')}/{name}"
        )

    def sibling(self, name: str) -> "Location":
        path, label = (each.removesuffix(self.name) + name for each in (self.path, self.label))
        return Location(self.filesystem, path, label)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, pafs.LocalFileSystem)

    @property
    def uri(self) -> str:
        """The same for every spelling of one place, symbolic links included."""
        if self.is_local:
            return Path(os.path.realpath(self.path)).as_uri()
        return self.label.replace("s3a://", "s3://", 1)

    def info(self) -> pafs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != pafs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == pafs.FileType.Directory)

    def children(self) -> list[pafs.FileInfo]:
        return list(self.filesystem.get_file_info(pafs.FileSelector(self.path, allow_not_found=True)))

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place or lies below it."""
        return f"{other.uri}/".startswith(f"{self.uri.rstrip('/')}/")


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
