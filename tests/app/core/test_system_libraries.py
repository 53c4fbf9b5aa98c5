import shutil
import sys
from pathlib import Path

import pytest

from app.core.system_libraries import debian_package, require_libraries
from engines.errors import LaminaError


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF programs")
def test_a_missing_library_is_named_with_its_remedy(tmp_path):
    program = Path(shutil.which("true"))
    require_libraries([program])
    lacking = tmp_path / "program"
    lacking.write_bytes(program.read_bytes().replace(b"libc.so.6", b"libq.so.6"))
    with pytest.raises(LaminaError, match=r"needs libq\.so\.6.*(?i:install)"):
        require_libraries([lacking])


def test_debian_names():
    libraries = ["libEGL.so.1", "libxcb-cursor.so.0", "libxkbcommon-x11.so.0", "libdbus-1.so.3", "libglib-2.0.so.0"]
    packages = ["libegl1", "libxcb-cursor0", "libxkbcommon-x11-0", "libdbus-1-3", "libglib2.0-0"]
    assert [debian_package(library) for library in libraries] == packages
