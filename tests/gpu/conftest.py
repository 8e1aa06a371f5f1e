import os
import shutil
import subprocess

import pytest
from gpu_checks import HERE, toolkit_headers

from support import BUILD, ROOT


@pytest.fixture(scope="session")
def simulated_cuda(tmp_path_factory):
    """The environment of a process that finds the real NVRTC, and simulated_cuda.cpp as its driver."""
    headers, folder = toolkit_headers(), tmp_path_factory.mktemp("cuda")
    shutil.copy(HERE / "simulated_device.hpp", folder)
    device = f'-DDEVICE_HEADER="{folder}/simulated_device.hpp"'
    source = HERE / "simulated_cuda.cpp"
    build = ["g++", "-shared", "-fPIC", f"-I{headers}", device, source, "-o", folder / "libcuda.so.1"]
    subprocess.run(build, check=True)
    return os.environ | {
        "LD_LIBRARY_PATH": f"{folder}:{headers.parent}/lib64:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "LAMINA_KERNEL_SOURCES": str(folder),
        "XDG_CACHE_HOME": str(folder),
        "PYTHONPATH": f"{BUILD}/python:{ROOT}:{ROOT}/tests:{HERE}",
    }
