import os
import shutil
from pathlib import Path

import pytest

REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"
RELEASED_DATA = Path(__file__).parent / "data" / "v0.1"


@pytest.fixture(scope="session", autouse=True)
def isolate_home_directory(tmp_path_factory):
    """Hide the developer's Copernicus login and caches from every test."""
    import matplotlib

    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())  # keeps the font cache
        for name in list(os.environ):
            if name.startswith(("COPERNICUS", "XDG_")):
                patch.delenv(name)
        for name in ("HOME", "USERPROFILE"):
            patch.setenv(name, str(home))
        yield


@pytest.fixture(scope="session")
def reference_data():
    """The directory of real data sets that are too large, or not ours, to distribute."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip(f"the reference data is not at {REFERENCE_DATA}")
    return REFERENCE_DATA


@pytest.fixture
def released_data(tmp_path):
    """A writable copy of the files that release 0.1 wrote; see data/README.md."""
    return shutil.copytree(RELEASED_DATA, tmp_path / "released")
