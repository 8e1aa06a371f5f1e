"""The partitioner, the fuser and the cost model, on targets and networks small enough to work out by hand."""

import numpy as np
import pytest
from estimates import nodes, rows, total, toy_target
from npu_networks import LINEAR, Net, OnnxNet

ACTIVATION = {"relu": {"ops": ["Relu"], "into": {"ops": ["Conv"]}, "last": True}}


@pytest.fixture
def on_toy(estimate, saved):
    def run(net, *outputs, **changes):
        model = saved("net.onnx" if isinstance(net, OnnxNet) else "net.tflite", net.finish(*outputs))
        return estimate(model, saved("toy.json", toy_target(**changes)))

    return run


def column(report, key):
    return [layer[key] for layer in report["layers"]]


def array(**fields):
    return {"engines": {"array": {"inputs": 8, "outputs": 8, "cycles": 1, **fields}}}


@pytest.mark.parametrize(
    ("engine", "cycles"),
    [
        ({}, 25 * 9 * 2 * 3),  # pixels, taps, tiles of 9 inputs, tiles of 17 outputs
        ({"rows": 2, "columns": 4}, 3 * 2 * 9 * 2 * 3),
        ({"kernel": 2}, 25 * 4 * 2 * 3),
        ({"taps": 4}, 25 * 3 * 2 * 3),
        ({"ignores_stride": True}, 100 * 9 * 2 * 3),
        ({"row_cycles": 2}, (25 + 5 * 2) * 9 * 2 * 3),
        ({"output_cycles": 3}, 25 * 24 * 3),
    ],
)
def test_a_layer_is_padded_to_whole_tiles(on_toy, engine, cycles):
    net = OnnxNet(10, 9)
    report = on_toy(net, net.conv(net.image, 17, 3, 2, LINEAR), npu=array(**engine))
    assert column(report, "mac_cycles") == column(report, "time_us") == [cycles]
    assert column(report, "macs") == [25 * 9 * 9 * 17]


@pytest.mark.parametrize(("overlap", "us"), [(0, 16 + 128 + 32), (0.5, 128 + 24), (1, 128)])
def test_transfers_overlap_compute_as_far_as_the_target_says(on_toy, overlap, us):
    net = OnnxNet(4, 8)
    memory = {"external": {"bytes_per_cycle": 2}, "weights": {"bytes_per_cycle": 2}}
    report = on_toy(net, net.conv(net.image, 8, activation=LINEAR), npu={"overlap": overlap, "memory": memory})
    (layer,) = report["layers"]
    assert [layer[key] for key in ("bytes_read", "bytes_written", "weight_bytes", "time_us")] == [128, 128, 64, us]


@pytest.mark.parametrize(
    ("memory", "written"),
    [
        ({"bytes": 256}, [0, 0, 128]),
        ({"bytes": 255}, [0, 128, 128]),
        ({"bytes": 256, "largest_tensor": 127}, [128, 128, 128]),
        ({"streams": {"ops": ["Conv"]}}, [0, 0, 128]),
    ],
)
def test_tensors_stay_on_the_chip_while_there_is_room(on_toy, memory, written):
    net = OnnxNet(4, 8)
    x = net.image
    for _ in range(3):
        x = net.conv(x, 8, activation=LINEAR)
    report = on_toy(net, x, npu={"memory": memory})
    assert column(report, "bytes_written") == written
    assert column(report, "bytes_read") == [128, *written[:2]]


def test_a_layer_on_one_pixel_waits_for_its_weights(on_toy):
    net = OnnxNet(1, 64)
    report = on_toy(net, net.conv(net.image, 64, activation=LINEAR), npu={"weights": {"per_cycle": 4}})
    assert column(report, "time_us") == [64 * 64 / 4]


def test_a_small_buffer_makes_a_layer_read_its_input_again(on_toy):
    """Blocks of 2 x 2 outputs need 4 x 4 inputs, and each of two blocks of channels reads them all."""
    net = OnnxNet(8, 8)
    blocks = {"rows": 2, "columns": 8, "channels": 8, "splits": {"only": {"inputs": 128, "outputs": 32}}}
    report = on_toy(net, net.conv(net.image, 16, 3, 1, LINEAR), npu={"blocks": blocks, "layout": {"lanes": 8}})
    assert column(report, "bytes_read") == [16 * (4 * 4 * 8) * 2]


def test_weights_that_compress_better_load_sooner(on_toy):
    sizes = []
    for values in [1, 2, 16]:
        net = Net(4, 16)
        y = net.conv(net.image, 16)
        weights = net.builder.graph.tensors[net.builder.graph.operators[0].inputs[1]]
        net.builder.model.buffers[weights.buffer].data = np.arange(256, dtype=np.uint8) % values
        sizes += column(on_toy(net, y, npu={"weights": {"compressed": True}}), "weight_bytes")
    assert sizes == [0, 256 / 8, 256 / 2]


def test_an_activation_joins_only_a_layer_that_nothing_else_reads(on_toy):
    net = OnnxNet(4, 8)
    shared = net.conv(net.conv(net.image, 8), 8, activation=LINEAR)
    report = on_toy(net, net.add(shared, net.op("Relu", [shared])), fusions=ACTIVATION)
    assert column(report, "op") == ["Conv+Relu", "Conv", "Relu", "Add"]
    assert report["layers"][0]["origin"] == ["Conv_0", "Relu_1"]


def test_a_sum_joins_the_later_of_its_layers_and_a_pad_joins_its_reader(on_toy):
    net = OnnxNet(4, 8)
    first = net.conv(net.image, 8, activation=LINEAR)
    second = net.conv(net.op("Pad", [net.image, np.zeros(8, np.int64)]), 8, activation=LINEAR)
    into = {"ops": ["Conv"]}
    fusions = {"sum": {"ops": ["Add"], "into": into}, "pad": {"ops": ["Pad"], "into": into, "before": True}}
    report = on_toy(net, net.op("Relu", [net.add(second, first)]), fusions=fusions | ACTIVATION)
    assert column(report, "op") == ["Conv", "Pad+Conv+Add+Relu"]


def test_stages_are_rows_of_their_own(on_toy):
    net = Net(4, 8)
    y = net.conv(net.image, 8)
    stages = {"Bias": {}, "Clamp": {}, "Copy": {"ops": ["Concat"]}, "ReformatOut": {}}
    report = on_toy(net, net.concat([y, net.sigmoid(y)]), stages=stages, npu={"free": {"ops": ["Concat"]}})
    assert column(report, "op") == ["Conv", "Bias", "Clamp", "Sigmoid", "Copy", "ReformatOut"]
    assert column(report, "time_us") == [16, 64, 64, 64, 64, 128]


def detour(net):
    """Through rank 5 and back, between two convolutions."""
    x = net.op("Reshape", [net.conv(net.image, 8), np.int64([1, 2, 4, 4, 4])], "up", 8)
    x = net.op("Reshape", [net.sigmoid(x, "inside"), np.int64([1, 8, 4, 4])], "down")
    return net.conv(x, 8, activation=LINEAR)


def test_a_fallback_names_its_rule_and_its_root(on_toy):
    net = OnnxNet(4, 8)
    rules = {"rank": {"require": {"rank": {"at_most": 4}}}}
    report = on_toy(net, detour(net), rules=rules, crossing={"us": 100, "bytes_per_us": 4})
    on_cpu = rows(report, "cpu")
    assert [(row["name"], row["caused_by"]) for row in on_cpu] == [("up", None), ("inside", "up"), ("down", "up")]
    assert {row["reason"] for row in on_cpu} == {"rank is 5; allowed: at most 4"}
    assert total(report, "cpu") == 3 * 128 * 10
    assert report["remainder_us"] == 2 * 100 + 4 * 128 / 4
    (finding,) = [finding for finding in report["findings"] if finding["kind"] == "fallback"]
    assert "1 node, from up, falls back to the CPU and drags 2 more along" in finding["text"]
    net = OnnxNet(4, 8)
    fixed = on_toy(net, detour(net), crossing={"us": 100, "bytes_per_us": 4})
    assert finding["saves_us"] == report["total_us"] - fixed["total_us"]


def test_independent_fallbacks_share_a_crossing(on_toy):
    net = OnnxNet(4, 8)
    branches = [net.conv(net.op("Tanh", [net.conv(net.image, 8)], f"tanh{i}"), 8) for i in range(3)]
    report = on_toy(net, net.concat(branches), crossing={"us": 100})
    assert nodes(report, "cpu") == {"tanh0", "tanh1", "tanh2"}
    assert rows(report, "cpu")[0]["reason"] == "operator is Tanh, which the target lacks"
    assert report["remainder_us"] == 200


def test_work_that_depends_on_data_is_owned_up_to(on_toy):
    net = OnnxNet(4, 8)
    report = on_toy(net, net.op("Relu", [net.op("Cast", [net.op("NonZero", [net.conv(net.image, 8)])], to=1)]))
    assert [row["time_us"] for row in rows(report, "cpu")] == [None] * 3
    assert rows(report, "cpu")[2]["caused_by"] == "NonZero_2"
    assert [finding["layers"] for finding in report["findings"] if finding["kind"] == "uncosted"] == [[2, 3, 4]]
