"""What the doctor asks of SQLite: its settings, and which kind of file system holds the file."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from semel.store.database import Assessment, Tx

_WANTED_SETTINGS = {"journal_mode": "wal", "synchronous": "2", "fullfsync": "1"}
_LOCAL = "apfs bcachefs btrfs ext2 ext3 ext4 f2fs ffs hfs jfs ntfs3 ubifs ufs xfs zfs"
_NETWORK = (
    "9p afpfs afs beegfs ceph cifs gfs2 glusterfs gpfs lustre nfs nfs4 ocfs2 smb3 smbfs vboxsf"
    " webdav fuse.gcsfuse fuse.glusterfs fuse.rclone fuse.s3fs fuse.sshfs"
)
_FLEETING = {
    "tmpfs": "it is lost when the machine restarts",
    "ramfs": "it is lost when the machine restarts",
    "overlay": "it is lost when the container is replaced",
}


async def durability(tx: Tx, path: Path) -> list[Assessment]:
    remedy = "Restart semel, which sets it on opening."
    faults = [
        Assessment("failed", f"{name} is {value}, not {wanted}.", remedy)
        for name, wanted in _WANTED_SETTINGS.items()
        if (value := str(await tx.value(f"PRAGMA {name}"))) != wanted
    ]
    fine = Assessment("ok", "Every commit is synced to disk (WAL, synchronous=FULL).")
    return [*(faults or [fine]), file_system_of(path)]


@cache
def mounts() -> dict[Path, str]:
    """The type of file system at each mount point; of several at one place, the last.

    Read once, as a file that is open stays on its file system.
    """
    import psutil  # slow to load, and only the doctor needs it

    try:
        return {Path(found.mountpoint): found.fstype for found in psutil.disk_partitions(all=True)}
    except OSError:
        return {}


def file_system_of(path: Path) -> Assessment:
    kinds = mounts()
    kind = next((kinds[place] for place in (path, *path.parents) if place in kinds), None)
    where = f"The ledger is on a file system of type {kind}"
    remedy = "Move it to a local disk, or to PostgreSQL with `semel export` and `semel import`."
    if kind in _LOCAL.split():
        return Assessment("ok", f"{where}, which is local.")
    if kind in _NETWORK.split():
        text = f"{where}, a network file system, where SQLite's locks and log are not safe."
        return Assessment("failed", text, remedy)
    if kind in _FLEETING:
        return Assessment("warning", f"{where}: {_FLEETING[kind]}.", remedy)
    text = f"{where}, which may not be local." if kind else "The ledger's file system is unknown."
    return Assessment("unverified", text, remedy)
