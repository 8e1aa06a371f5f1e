"""The Ray Data example, on an instance of its own that talks to nothing outside this machine."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lamina
from support import ROOT

START = """import ray, runpy, sys
ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=200_000_000)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.full
def test_ray_gives_the_labels_that_one_process_does(tmp_path):
    pytest.importorskip("ray.data")
    import pyarrow.parquet

    from examples.label_folder import Labeller

    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/notes.txt").write_text("not a photo")
    paths = [tmp_path / f"photos/{number:02}.png" for number in range(20)]
    for number, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (4, 6, 3), np.uint8)).save(path)
    # Unless this file names its provider, Ray asks the clouds' metadata servers, even with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = {
        "HOME": str(tmp_path),
        "PYTHONPATH": str(Path(lamina.__file__).parents[1]),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps it to the loopback address
    }
    arguments = [ROOT / "examples/label_folder.py", "zoo:mobilenet_v2", "photos", "labels", "--workers=2"]
    command = [sys.executable, "-c", START, *arguments]
    subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True, timeout=900)

    labels = pyarrow.parquet.read_table(tmp_path / "labels").sort_by("path").to_pydict()
    batch = {"path": [f"photos/{path.name}" for path in paths], "bytes": [path.read_bytes() for path in paths]}
    expected = Labeller(lamina.InferenceSession("zoo:mobilenet_v2", threads=1))(batch)
    assert labels == {key: list(values) for key, values in expected.items()}
    assert len(set(labels["score"])) > 1
