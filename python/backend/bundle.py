"""bundle.py BUILD PREFIX ROOT    gathers into ROOT the programs of BUILD, and what they need

PREFIX is the conda environment that they were linked against. See tools/build-portable.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterable

from archive import PROGRAMS, SOURCE

LOADED_LATER = "libcurl.so.4"
CA_FILE = "ssl/cacert.pem"
FROM_DEBIAN = ("libfarmhash-dev", "libprotobuf-c-dev", "uthash-dev")


def run(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def needed_by(files: list[Path], folder: Path) -> list[Path]:
    """`files`, and whatever in `folder` they need, directly or not."""
    for file in files:
        needed = (folder / name for name in run("patchelf", "--print-needed", file).split())
        files += [path for path in needed if path.exists() and path not in files]
    return files


def copy_binary(original: Path, folder: Path) -> None:
    copy = folder / original.name
    folder.mkdir(exist_ok=True)
    run("strip", "--strip-debug" if copy.name in PROGRAMS else "--strip-unneeded",
        "-o", copy, original)
    copy.chmod(0o755)
    # RPATH rather than RUNPATH, so that the user's LD_LIBRARY_PATH cannot replace a library.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy)


def empty_icu_data(library: Path) -> None:
    """libcurl links 32 MB of locales for the domains of cookies, and the daemon takes no cookies.

    ICU is made to start with an empty library in their place.
    """
    symbol = "icudt" + library.name.rpartition(".")[2] + "_dat"
    run("cc", "-shared", "-nostdlib", f"-Wl,-soname,{library.name}", "-o", library, "-xc", "-",
        text=f"const char {symbol}[64];")


def copy_licences(prefix: Path, files: Iterable[Path], folder: Path) -> None:
    """Those of the packages that `files` came from, and a list of the packages."""
    wanted = {str(file.resolve().relative_to(prefix)) for file in files}
    lines = []
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]):
            continue
        lines.append("{name} {version} {build} (conda-forge): {license}\n".format(**package))
        texts = Path(package["extracted_package_dir"], "info/licenses")
        if not texts.exists():  # GCC's libraries install theirs.
            texts, = {(prefix / name).parent for name in package["files"] if "/licenses/" in name}
        shutil.copytree(texts, folder / package["name"])
    for name in FROM_DEBIAN:
        lines.append(run("dpkg-query", "-W", "-f", "${Package} ${Version} (Debian)\n", name))
        (folder / name).mkdir()
        shutil.copy(f"/usr/share/doc/{name}/copyright", folder / name)
    shutil.copy("/usr/share/common-licenses/GPL-3", folder)  # GCC's exception amends it.
    shutil.copy(SOURCE / "LICENSE", folder)
    (folder / "PACKAGES").write_text("".join(lines))


def bundle(build: Path, prefix: Path, root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    (root / CA_FILE).parent.mkdir(parents=True)
    shutil.copy(prefix / CA_FILE, root / CA_FILE)

    programs = [build / name for name in PROGRAMS]
    files = needed_by([*programs, prefix / "lib" / LOADED_LATER], prefix / "lib")
    for file in files:
        copy_binary(file, root / ("bin" if file in programs else "lib"))
    for library in root.glob("lib/libicudata.so.*"):
        empty_icu_data(library)
    copy_licences(prefix, [*files[len(programs):], prefix / CA_FILE], root / "licenses")


if __name__ == "__main__":
    bundle(*(Path(argument).resolve() for argument in sys.argv[1:]))
