"""Which kind of file system holds a SQLite ledger, and whether that will do."""

from __future__ import annotations

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from semel.fleet.findings import Finding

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
_LINUX_LINE = re.compile(r"\S+ (/\S*) (\S+) ")  # as in /proc/self/mounts
_BSD_LINE = re.compile(r".* on (/.*) \((\w+)[,)]")  # as `mount` prints on macOS and FreeBSD


def kind_of(path: Path, mount_table: str) -> str | None:
    """The type of the deepest mount above the path; of several at one place, the last."""
    kinds = {}
    for line in mount_table.splitlines():
        if found := _BSD_LINE.match(line) or _LINUX_LINE.match(line):
            place = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), found[1])
            kinds[Path(place)] = found[2]
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), None)


@cache
def mount_table() -> str:
    """Read once: a file that is open stays on its file system."""
    try:
        if sys.platform == "linux":
            return Path("/proc/self/mounts").read_text(errors="surrogateescape")
        return subprocess.check_output(["/sbin/mount"], text=True, timeout=5)
    except (OSError, subprocess.SubprocessError):
        return ""


def judge(kind: str | None) -> Finding:
    where = f"The ledger is on a file system of type {kind}"
    remedy = "Move it to a local disk, or to PostgreSQL with `semel export` and `semel import`."
    if kind in _LOCAL.split():
        return Finding("durability", "ok", f"{where}, which is local.")
    if kind in _NETWORK.split():
        text = f"{where}, a network file system, where SQLite's locks and log are not safe."
        return Finding("durability", "failed", text, remedy)
    if kind in _FLEETING:
        return Finding("durability", "warning", f"{where}: {_FLEETING[kind]}.", remedy)
    text = f"{where}, which may not be local." if kind else "The ledger's file system is unknown."
    return Finding("durability", "unverified", text, remedy)
