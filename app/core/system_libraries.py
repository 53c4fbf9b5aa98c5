"""Names the Linux libraries that Qt needs and this computer lacks."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from engines.errors import LaminaError

_ODD_DEBIAN_NAMES = {"libglib-2.0.so.0": "libglib2.0-0", "libgthread-2.0.so.0": "libglib2.0-0", "libz.so.1": "zlib1g"}


def require_qt_libraries(platform: str) -> None:
    """`platform` is Qt's name for a window system, such as xcb, wayland or offscreen."""
    package = find_spec("PySide6")
    if sys.platform == "linux" and package and package.origin:
        qt = Path(package.origin).parent / "Qt"
        plugins = (qt / "plugins" / "platforms").glob(f"libq{re.split('[^a-z]', platform)[0]}.so")
        require_libraries([*(qt / "lib").glob("libQt6Widgets.so.*"), *plugins])


def require_libraries(programs: list[Path]) -> None:
    if not (programs and shutil.which("ldd")):
        return
    report = subprocess.run(["ldd", *programs], capture_output=True, text=True, errors="replace", check=False).stdout
    if missing := sorted(set(re.findall(r"(\S+) => not found", report))):
        raise LaminaError(f"Lamina's window needs {', '.join(missing)}, which this computer lacks. {_remedy(missing)}")


def _remedy(libraries: list[str]) -> str:
    if shutil.which("apt-get"):
        return f"Run: sudo apt-get install {' '.join(sorted({debian_package(name) for name in libraries}))}"
    if manager := next(filter(shutil.which, ("dnf", "zypper")), None):
        return f"Run: sudo {manager} install " + " ".join(f"'{name}()(64bit)'" for name in libraries)
    return "Install the packages that hold these files."


def debian_package(library: str) -> str:
    """Debian names a package after its library, with a hyphen where two numbers would meet."""
    name, _, version = library.lower().partition(".so.")
    return _ODD_DEBIAN_NAMES.get(library, f"{name}-{version}" if name[-1].isdigit() else f"{name}{version}")


if __name__ == "__main__":
    try:
        require_qt_libraries(sys.argv[1])
    except LaminaError as error:
        sys.exit(str(error))
