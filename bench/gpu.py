"""Tunes Lamina on a GPU, checks it, and races it against PyTorch with cuDNN under a CUDA graph: make bench-gpu

Both take a float32 batch of one from the host, and give float32 outputs back. TF32 is off.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import torch

from support import BUILD, FLOAT_TOLERANCE, run_ort
from support.halves import half_tolerance, with_halves
from support.judge import ModelFile

from .engines import LAMINA, Feed, Run, Settings
from .networks import NETWORKS, make_networks
from .race import MIN_TURNS, make_feed, time_turn
from .torch_network import forward_of

PRECISIONS = ["default", "fast"]


def _under_cuda_graph(model: onnx.ModelProto, feed: Feed, dtype: torch.dtype, layout: torch.memory_format) -> Run:
    forward, source = forward_of(model, "cuda", dtype, layout), torch.from_numpy(feed[0])
    image, graph, side = source.cuda(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # cuDNN searches its algorithms here
        for _ in range(3):
            forward(image)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        outputs = forward(image)

    def run() -> list[np.ndarray]:
        image.copy_(source, non_blocking=True)
        graph.replay()
        return [output.cpu().numpy() for output in outputs]

    return run


def open_torch(path: Path, feed: Feed, precision: str) -> Run:
    """In the faster of its two layouts. Without a CUDA device it runs on the CPU, in float32."""
    model = onnx.load(path)
    if not torch.cuda.is_available():
        forward = forward_of(model, "cpu", torch.float32, torch.channels_last)
        return lambda: [output.numpy() for output in forward(torch.from_numpy(feed[0]))]
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    dtype = torch.float16 if precision == "fast" else torch.float32
    runs = [_under_cuda_graph(model, feed, dtype, layout) for layout in (torch.contiguous_format, torch.channels_last)]
    return min(runs, key=lambda run: min(time_turn(run, Settings()) for _ in range(MIN_TURNS)))


def open_lamina(path: Path, feed: Feed, precision: str, options: argparse.Namespace) -> Run:
    if options.budget:
        flags = [
            "--device",
            options.device,
            "--precision",
            precision,
            "--threads",
            "1",
            "--budget",
            str(options.budget),
        ]
        subprocess.run([BUILD / "lamina", "tune", path, *flags], stdout=subprocess.DEVNULL, check=True)
    session = LAMINA.load().InferenceSession(path, threads=1, precision=precision, device=options.device)
    named = {session.get_inputs()[0].name: feed[0]}
    return lambda: session.run(None, named)


def race(path: Path, precision: str, options: argparse.Namespace) -> bool:
    """Prints a row, and says whether Lamina's results are right."""
    model = ModelFile(path)
    feed = make_feed(model, Settings())
    runs = [open_lamina(path, feed, precision, options), open_torch(path, feed, precision)]
    errors = [model.errors([run()], [model.oracle(feed)]).max() for run in runs]
    turns, end = [], time.perf_counter() + options.seconds
    while len(turns) < MIN_TURNS or time.perf_counter() < end:
        turns.append([time_turn(run, Settings()) for run in runs])
    ours, theirs = np.transpose(turns) * 1e3
    low, ratio, high = np.percentile(theirs / ours, [25, 50, 75])
    rounded = run_ort(with_halves(onnx.load(path)), feed)
    limit = half_tolerance(model.errors([rounded], [model.oracle(feed)]).max())
    is_right = errors[0] <= (limit if precision == "fast" else FLOAT_TOLERANCE)
    cells = [path.stem.removesuffix("_float"), precision, f"{np.median(ours):.3f}", f"{np.median(theirs):.3f}"]
    cells += [
        f"{ratio:.2f} ({low:.2f}-{high:.2f})",
        f"{errors[0]:.0e}{'' if is_right else ' WRONG'}",
        f"{errors[1]:.0e}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return is_right


def main() -> int:
    names = [define.__name__ for define in NETWORKS]
    parser = argparse.ArgumentParser("make bench-gpu ARGS=", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=names, default=names)
    parser.add_argument("--device", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--budget", type=float, default=60, help="seconds of tuning for each row; 0 for none")
    parser.add_argument("--seconds", type=float, default=3, help="of racing for each row")
    options = parser.parse_args()
    lamina = LAMINA.load()
    try:
        lamina.InferenceSession("zoo:mobilenet_v2", device=options.device)
    except RuntimeError as error:
        sys.exit(f"{error}\nFor another kind of GPU: make bench-gpu ARGS='--device opencl'")
    rival = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU, for want of a CUDA device"
    print(f"Lamina on {options.device}; PyTorch {torch.__version__} on {rival}. Errors are against ONNX Runtime.\n")
    print("| Network | Precision | Lamina ms | PyTorch ms | Ratio (quartiles) | Lamina error | PyTorch error |")
    print("|---" * 7 + "|")
    paths = {path.stem: path for path in make_networks()}
    rows = [race(paths[f"{name}_float"], mode, options) for name in options.networks for mode in options.precision]
    return 0 if all(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
