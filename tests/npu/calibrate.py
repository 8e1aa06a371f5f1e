"""Fits the built-in targets to their sources, through `lamina targets fit`. Run it with scripts/fit-targets."""

import json
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import npu_networks as networks
from vela_runs import compile_model

from support import BUILD, CORPUS, ROOT

FOLDER = ROOT / "src/npu/targets"
FITTED_SEEDS = range(12)
FITTED_MODELS = ["mobilenet_v2_1.0_224_quant", "yolov5n_int8", "deeplabv3_mnv2_dm05_pascal_quant"]


def lamina(*arguments):
    return subprocess.run([BUILD / "lamina", *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def renamed(folder, report, rename):
    """A copy of a report whose rows name the nodes of our copy of its network. `rename` maps its rows to those."""
    content = json.loads(lamina("show", CORPUS / "reports" / report, "--format", "json"))
    for layer, name in zip(content["layers"], rename(content["layers"]), strict=True):
        layer["origin"] = [name] if name else []
    return saved(folder, report, json.dumps(content).encode())


def node_names(model, target):
    layers = json.loads(lamina("estimate", model, "--target", target, "--format", "json"))["layers"]
    return [(layer["op"], layer["origin"][0]) for layer in layers]


def kl720(folder):
    resnet = saved(folder, "resnet50_v1.5.onnx", networks.resnet50(networks.OnnxNet(224)))
    yolo = [CORPUS / "models/yolov5n_leaky.onnx", CORPUS / "reports/kneron_kl720_yolov5n.txt"]
    data = "--data=Kneron's report on YOLOv5n, and its totals for MobileNetV2 and ResNet-50"
    return [data, *yolo, "zoo:mobilenet_v2", "1.463ms", resnet, "18.21ms"]


def kl530(folder):
    model = saved(folder, "yolov8n_1_class.onnx", networks.decoded_yolov8n(640, 1))
    return ["--data=Kneron's report on YOLOv8n", model, CORPUS / "reports/kneron_kl530_yolov8n.html"]


def myriad2(folder):
    nodes = node_names("zoo:ssd_mobilenet_v1", "myriad2")
    trunk = [iter([name for op, name in nodes if op.endswith(kind)]) for kind in ("Conv", "Clip")]

    def in_head(scope, kind):
        return next(name for op, name in nodes if op == kind and name.startswith(scope + "/"))

    def rename(layers):
        name = None
        for layer in layers:
            head = re.match(r"BoxPredictor_(\d)/(Box|Class)", layer["name"] or "")
            if head:
                name = in_head(head[2].lower() + head[1], "Transpose" if layer["op"] == "Permute" else "Conv")
            elif layer["op"] in ("Conv", "DepthConv", "Clamp"):
                name = next(trunk[layer["op"] == "Clamp"])
            elif layer["op"] != "Bias":
                name = {"Sigmoid": nodes[-2][1], "DetectionOutput": nodes[-1][1]}.get(layer["op"])
            yield name

    report = renamed(folder, "myriad_perfcheck_ssd_mobilenet_v1.txt", rename)
    return ["--measured", "--data=a perfcheck report on SSD-MobileNetV1", "zoo:ssd_mobilenet_v1", report]


def stm32mp257(folder):
    model, report = CORPUS / "models/yolov5s_focus_320_hybrid.tflite", "vlab_stm32mp257_yolov5.txt"
    indices = [int(index) for index in re.findall(r'\]:(\d+)"', (CORPUS / "reports" / report).read_text())]
    nodes = json.loads(lamina("inspect", model, "--fuse", "none", "--format", "json"))["layers"]
    # The report's indices give the order of its convolutions in the file, and its partitions come after them.
    convolutions = dict(zip(sorted(indices), (node["origin"][0] for node in nodes if node["macs"]), strict=False))
    net = networks.Net(256)
    rates = [
        *(CORPUS / "models/mobilenet_v2_1.0_224_quant.tflite", "72fps"),
        *(saved(folder, "yolov8n_256.tflite", net.finish(*networks.yolov8n(net, 1))), "59fps"),
        *(saved(folder, "ssd_fpnlite_256.tflite", networks.ssd_fpnlite(256, 80)), "36fps"),
        *(saved(folder, "deeplab_v3_257.tflite", networks.deeplab_v3(257, 21)), "17fps"),
    ]
    data = "--data=a VLab report on a hybrid YOLOv5s, and four of ST's frame rates"
    return ["--measured", data, model, renamed(folder, report, lambda _: map(convolutions.get, indices)), *rates]


def ethos(target, folder):
    models = [CORPUS / "models" / f"{name}.tflite" for name in FITTED_MODELS]
    models += [saved(folder, f"seeded_{seed}.tflite", networks.seeded(seed)) for seed in FITTED_SEEDS]
    pairs = [path for model in models for path in (model, compile_model(model, target, folder).report)]
    return [f"--data=Vela's cycles for {len(models)} networks", *pairs]


# A target comes after the one that it is based on.
SOURCES = {
    "kl720": kl720,
    "kl530": kl530,
    "myriad2": myriad2,
    "stm32mp257": stm32mp257,
    "ethos-u55": partial(ethos, "ethos-u55"),
    "ethos-u65": partial(ethos, "ethos-u65"),
}


def fit(target):
    with tempfile.TemporaryDirectory() as folder:
        return lamina("targets", "fit", FOLDER / f"{target}.json", *SOURCES[target](Path(folder)))


if __name__ == "__main__":
    for name in sys.argv[1:] or SOURCES:
        print(name, flush=True)
        (FOLDER / f"{name}.json").write_bytes(fit(name))
