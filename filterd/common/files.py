"""Files that only filterd's user can read, and that are replaced atomically."""

import os
import stat
import tempfile
from pathlib import Path


def path_exists(path: str | Path) -> bool:
    """Unlike `Path.exists`, raise OSError when `path` cannot be examined, as with a parent that is not searchable."""
    return _get_file_mode(path) is not None


def is_directory(path: str | Path) -> bool:
    """Unlike `Path.is_dir`, raise OSError when `path` cannot be examined."""
    return stat.S_ISDIR(_get_file_mode(path) or 0)


def _get_file_mode(path: str | Path) -> int | None:
    try:
        return Path(path).stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return None


def create_private_directory(directory: Path) -> None:
    if not is_directory(directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        inherit_directory_owner(directory)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, and return once the new content is synced to disk."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    temporary_path = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        inherit_directory_owner(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Sync a rename in `directory` to disk."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def inherit_directory_owner(path: Path) -> None:
    """Give a file that root created to its directory's owner: `sudo filterd train` must leave readable files."""
    if os.geteuid() == 0:
        directory = path.parent.stat()
        os.chown(path, directory.st_uid, directory.st_gid, follow_symlinks=False)
