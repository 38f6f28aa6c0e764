import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets and peers' results, which is not part of the repository."""
    folder = os.environ.get("VSS_SC_DATA")
    if not folder:
        pytest.skip("set VSS_SC_DATA to the folder of real data sets")
    return Path(folder)
