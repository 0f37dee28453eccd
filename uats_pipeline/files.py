"""Writes that either finish or leave the old file as it was, in a folder or in object storage."""

import errno
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from uats_pipeline.errors import UatsError

_ABANDONED_AFTER_S = 3600
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")


def location(root: str | os.PathLike[str]) -> Path:
    """A local path, or for a URL such as ``s3://bucket/folder``, an object that behaves like one."""
    if "://" not in str(root):
        return Path(root).expanduser()
    from upath import UPath

    # Without this, the S3 library would search for credentials on the network, and then fail obscurely.
    if not any(map(os.environ.get, _CREDENTIALS)):
        raise UatsError(f"{root} needs credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.")

    # Other processes write there too, so a remembered listing would go stale.
    return cast(Path, UPath(str(root), use_listings_cache=False))


@contextmanager
def replacing(contents: Mapping[Path, bytes], *, durable: bool = False) -> Iterator[None]:
    """Write every file aside, run the block, and then put them in place in order.

    A `durable` file reaches the disk before its name does, and so survives a power cut.
    """
    # An object is stored whole or not at all, and needs no scratch copy.
    scratch = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}") for path in contents if isinstance(path, Path)}
    try:
        for path, aside in scratch.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            _sweep(path)
            with aside.open("wb") as stream:
                stream.write(contents[path])
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
        yield
        for path, content in contents.items():
            scratch[path].replace(path) if path in scratch else path.write_bytes(content)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise disk_full(next(iter(contents)).parent) from None
    finally:
        for aside in scratch.values():
            with suppress(OSError):
                aside.unlink()


def write_files(contents: Mapping[Path, bytes], *, durable: bool = False) -> None:
    with replacing(contents, durable=durable):
        pass


def disk_full(folder: Path) -> UatsError:
    return UatsError(
        f"The disk that holds {folder} is full. Earlier results are intact: free some space, and run again."
    )


def is_disk_full(message: str) -> bool:
    """From the text of an error, the system's or that of the SQLite database in which Dagster keeps its history."""
    return any(words in message for words in (os.strerror(errno.ENOSPC), "disk is full", "disk I/O error"))


def _sweep(path: Path) -> None:
    """Remove the scratch copies that a killed process left of this file."""
    for left in path.parent.glob(f".{path.name}.{'?' * 32}"):
        with suppress(FileNotFoundError):
            if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_S:
                left.unlink()
