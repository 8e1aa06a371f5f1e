"""Exports further families of network from torchvision and timm: python -m bench.families [FOLDER]

Their weights are seeded and random. Race them with `make bench ARGS=build/models/families`.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from support.pictures import imagenet

from .networks import FOLDER as NETWORKS_FOLDER
from .networks import SEED, locked, samples, write_qdq

FOLDER = NETWORKS_FOLDER / "families"


class Family(NamedTuple):
    library: str
    dynamo: bool  # which of torch's two exporters
    quantised: bool = True  # whether it also has a QDQ form
    side: int = 224
    options: dict[str, Any] | None = None


_NO_BACKBONE = {"weights_backbone": None}
FAMILIES = {
    "mobilenet_v3_large": Family("torchvision", dynamo=False),
    "efficientnet_b0": Family("torchvision", dynamo=True),
    "shufflenet_v2_x1_0": Family("torchvision", dynamo=False),
    "regnet_y_400mf": Family("torchvision", dynamo=True),
    "densenet121": Family("torchvision", dynamo=False),
    "squeezenet1_1": Family("torchvision", dynamo=True),
    "googlenet": Family("torchvision", dynamo=False, options={"aux_logits": False, "init_weights": False}),
    "ghostnet_100": Family("timm", dynamo=False),
    "convnext_atto": Family("timm", dynamo=True),
    "vit_tiny_patch16_224": Family("timm", dynamo=True, quantised=False),
    "swin_t": Family("torchvision", dynamo=False, quantised=False),
    "mobilevit_xxs": Family("timm", dynamo=False, quantised=False, side=256),
    "lraspp_mobilenet_v3_large": Family("torchvision", dynamo=True, side=320, options=_NO_BACKBONE),
    "ssdlite320_mobilenet_v3_large": Family(
        "torchvision", False, False, 320, {**_NO_BACKBONE, "num_classes": 4, "detections_per_img": 20}
    ),
    "fasterrcnn_mobilenet_v3_large_320_fpn": Family(
        "torchvision", False, False, 320, {**_NO_BACKBONE, "num_classes": 4, "box_detections_per_img": 20}
    ),
}


def file_names() -> list[str]:
    forms = {False: ["float"], True: ["float", "qdq"]}
    return [f"{name}_{form}.onnx" for name, family in FAMILIES.items() for form in forms[family.quantised]]


def _create(name: str, family: Family, batch: Any) -> Any:
    """A network in which no branch is switched off, as zeroed weights and tiny layer scales would, and whose batch
    normalisations hold the statistics of `batch`."""
    import timm
    import torch
    import torchvision

    torch.manual_seed(SEED)
    create = timm.create_model if family.library == "timm" else torchvision.models.get_model
    network = create(name, **(family.options or {})).eval().requires_grad_(False)
    for label, parameter in network.named_parameters():
        if label.endswith("bias"):
            parameter.normal_(0, 0.05)
        elif parameter.abs().max() < 1e-4:
            parameter.normal_(0, 0.1)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.log_normal_(-0.3, 0.25)
            module.bias.normal_(0.5, 0.3)
            module.momentum, module.training = None, True
    network(batch)
    return network.eval()


def _export(name: str, family: Family, path: Path) -> None:
    import torch

    batch = torch.cat([torch.from_numpy(sample) for sample in samples(family.side, imagenet)])
    network, partial = _create(name, family, batch), path.with_suffix(".partial")
    options = {"external_data": False, "verbose": False} if family.dynamo else {"opset_version": 17}
    torch.onnx.export(network, (batch[:1],), partial, input_names=["input"], dynamo=family.dynamo, **options)
    partial.replace(path)


def make_file(file_name: str, folder: Path = FOLDER) -> Path:
    """The path of one of `file_names()`, which is written if `folder` lacks it."""
    path, name = folder / file_name, file_name.rpartition("_")[0]
    plain = folder / f"{name}_float.onnx"
    with locked(folder):
        if not plain.exists():
            _export(name, FAMILIES[name], plain)
        if not path.exists():
            write_qdq(plain, path, samples(FAMILIES[name].side, imagenet))
    return path


if __name__ == "__main__":
    for file_name in file_names():
        print(make_file(file_name, *map(Path, sys.argv[1:2])), flush=True)
