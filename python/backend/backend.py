"""What pip calls to build from source (PEP 517). The programs use this system's libraries."""

from __future__ import annotations

import io
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from archive import PROGRAMS, RELEASE, SOURCE, metadata, write_wheel

BUILD = Path("build/pip")  # pip calls from the top of the source.


def build_programs() -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    try:
        subprocess.run(["autoreconf"], check=True)
        subprocess.run([SOURCE / "configure", "-q", "CFLAGS=" + os.environ.get("CFLAGS", "-O2")],
                       cwd=BUILD, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{error}\nThe build's tools and libraries must be installed first. "
                 "In a checkout, tools/setup does that on Debian, and names them elsewhere.")
    subprocess.run(["make", f"-j{len(os.sched_getaffinity(0))}", f"CONFIG={BUILD}/config.mk",
                    f"BUILD={BUILD}"], check=True)


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: str | None = None) -> str:
    build_programs()
    with tempfile.TemporaryDirectory() as root:
        Path(root, "bin").mkdir()
        for name in PROGRAMS:
            shutil.copy(BUILD / name, Path(root, "bin"))
        return write_wheel(Path(root), f"linux_{platform.machine()}", Path(wheel_directory)).name


def prepare_metadata_for_build_wheel(metadata_directory: str,
                                     config_settings: object = None) -> str:
    """Without this, pip would compile everything just to learn the version."""
    info = Path(metadata_directory, f"{RELEASE}.dist-info")
    info.mkdir()
    (info / "METADATA").write_bytes(metadata())
    return info.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Of the files that git tracks."""
    tracked = subprocess.run(["git", "ls-files", "-z"], stdout=subprocess.PIPE, check=True).stdout
    path = Path(sdist_directory, f"{RELEASE}.tar.gz")
    with tarfile.open(path, "w:gz") as sdist:
        for name in os.fsdecode(tracked).split("\0")[:-1]:
            sdist.add(name, f"{RELEASE}/{name}")
        info = tarfile.TarInfo(f"{RELEASE}/PKG-INFO")
        info.size = len(metadata())
        sdist.addfile(info, io.BytesIO(metadata()))
    return path.name
