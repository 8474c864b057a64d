"""archive.py ROOT PLATFORM FOLDER    writes into FOLDER the wheel of the module and of ROOT

ROOT has the programs in bin/, and perhaps the libraries that they need.
"""

from __future__ import annotations

import base64
import hashlib
import re
import stat
import sys
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = ("tensorworkerd", "tensorworkerctl")
VERSION = re.findall(r"AC_INIT\(\[tensorworker\], \[(.*?)\]",
                     (SOURCE / "configure.ac").read_text())[0]
RELEASE = f"tensorworker-{VERSION}"


def metadata() -> bytes:
    head = (SOURCE / "python/backend/METADATA.in").read_text().replace("@VERSION@", VERSION)
    return f"{head}\n".encode() + (SOURCE / "README.md").read_bytes()


def files_in(folder: Path) -> dict[str, bytes]:
    return {f"tensorworker/{path.relative_to(folder)}": path.read_bytes()
            for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc"}


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(root: Path, platform: str, folder: Path) -> Path:
    tag, info = f"py3-none-{platform}", f"{RELEASE}.dist-info"
    scripts = "".join(f"{name} = tensorworker._programs:{name}\n" for name in PROGRAMS)
    files = {
        **files_in(SOURCE / "python/tensorworker"),
        **files_in(root),
        f"{info}/LICENSE": (SOURCE / "LICENSE").read_bytes(),
        f"{info}/METADATA": metadata(),
        f"{info}/WHEEL": ("Wheel-Version: 1.0\nGenerator: tensorworker\n"
                          f"Root-Is-Purelib: false\nTag: {tag}\n").encode(),
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}".encode(),
    }
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = folder / f"{RELEASE}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            mode = 0o755 if name.startswith("tensorworker/bin/") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


if __name__ == "__main__":
    print(write_wheel(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
