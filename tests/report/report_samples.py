"""A small report in each tool's layout. Run it with a folder's name to write them there, as seeds for the fuzzer."""

import base64
import json
import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple


class Sample(NamedTuple):
    text: str
    total_us: float | None
    layers: list  # (name, op, time_us)
    needs_lines: bool = False


def tabbed(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def html_table(rows):
    cells = ("".join(f"\n  <td>{cell}</td>" for cell in rest) for _, *rest in rows)
    return "<table>" + "".join(f"\n<tr><th>{r[0]}</th>{c}</tr>" for r, c in zip(rows, cells, strict=True)) + "</table>"


PERFCHECK = """Total time: 1500 ms
Average fps on 300 iterations: 200 fps
Min fps: 190.5
Max fps: 210

Detailed Per Stage Profile
==========================================
Index  Name           Type       Time (ms)
------------------------------------------
0                                      0.5
1      stem           Conv               2
2      stem@biases    Bias            0.75
4      stem/Relu6     Clamp           0.25
5      to planes      Permute          0.5
------------------------------------------
Total inference time:                    4
------------------------------------------
"""

NCS_TABLE = """Detailed Per Layer Profile
                              Bandwidth   time
#    Name              MFLOPs  (MB/s)    (ms)
==============================================
0    data                 0.0123456.7   0.005
1    conv1/Relu          21.7   900.5   2.500
2    pool1                0.4   800.0   0.495
----------------------------------------------
                 Total inference time    3.00
"""


def ncs_page():
    def box(y, *labels):
        return '<g class="node"><title>t</title>' + "".join(f'<text y="{y}">{s}</text>\n' for s in labels) + "</g>"

    def layer(y, name, mflops, ms):
        return box(y, name, "(8, 4, 4)", f" {mflops} ", " (MFLOPs) ", " 99.5 ", " (MB/s) ", f" {ms} ", " (ms)")

    boxes = layer(-10, "pool1", 0.0, 0.5) + layer(-90, "conv1", 2.5, 1.5) + box(0, "Summary", "Inference time 2.00 ms")
    picture = base64.b64encode(f"<svg><g>{boxes}</g></svg>".encode()).decode()
    return f'<html><body>Network Model: <b>tiny</b><img src="data:image/svg+xml;base64,{picture}"></body></html>'


def tflite(separator, old):
    def table(title, rows):
        header = ["node type", "start", "first", "avg_ms", "%", "cdf%", "mem KB", "times called", "name"]
        if separator == "\t":
            header = [f"[{cell.replace('_', ' ')}]" for cell in header]
        lines = [header, *([op, "0", "9", ms, "50%", "50%", "0", "1", name] for op, ms, name in rows)]
        body = "".join(separator.join(line if old else line[:1] + line[2:]) + "\n" for line in lines)
        return f"{'=' * 30} {title} {'=' * 30}\n{body}\n"

    comma = ", " if separator == "\t" else "\t "
    rows = [
        ("Vx Delegate", "1.5", f"[a{comma}b]:7"),
        ("Convolution (NHWC, F32) IGEMM", "2", "[c]:3"),
        ("SOFTMAX", "0.25", "[d]:6"),
    ]
    return (
        "count=1 curr=9000\ncount=50 first=3800 curr=3800 min=3700 max=4100 avg=3.8e+03 std=40\n"
        "Inference timings in us: Init: 120, First inference: 9000, Warmup (avg): 9000, Inference (avg): 3.8e+03\n"
        "Profiling Info for Benchmark Initialization:\n"
        + table("Run Order", [("AllocateTensors", "7", "AllocateTensors/0")])
        + "Operator-wise Profiling Info for Regular Benchmark Runs:\n"
        + table("Run Order", rows)
        + table("Top by Computation Time", rows)
    )


def tflite_2018():
    text = tflite("\t", old=True).replace("avg=3.8e+03", "avg=1")
    text = re.sub("Inference timings.*", "Average inference timings in us: Warmup: 9, Init: 1, no stats: 3800", text)
    return re.sub(r"]:\d", "]", text)


def vlab():
    rows = [(" [pad]:9", 100), (" [a/Relu;a/Conv2D]:1", 700), (" [mul b/mul]:10", 50), (" [b/Conv2D1]:5", 150)]
    layers = [{"layer_name": name, "max": us, "mean": us, "min": us, "std": 0.0} for name, us in rows]
    latency = {"latency_per_layers": layers, "max": 1100.0, "mean": 1010.0, "min": 990.0, "std": 8.0}
    return json.dumps({"inference_latency": latency, "target": "board", "temperature": None}, indent=0)


VLAB_LOG = "benchmark_model --external_delegate_path=vx.so {1}\nERROR: hybrid data type is not supported in conv2d.\n"


def zhouyi():
    def node(name, op, **more):
        return {"layer node name": name, "op_type": op, **more}

    members = [node("net_conv", "Convolution"), node("net_add", "Eltwise")]
    nodes = [node("in", "Input", ops_count=0), node("fused", "SubGraph", ops_count=5000000000, internal_nodes=members)]
    return json.dumps({"graph_name": "net", "platform target": "Z1_0701", "nodes": nodes}, indent=0)


PYVLOVA = """Environment:
- GPU: Some Card
- The number of trials: 8

| Op name | Pyvlova Running Time (us) | TOPI Running Time (us) | Pyvlova Tuning Time (s) | TOPI Tuning Time (s) |
|---|---|---|---|---|
| **Total** | **14.5** | **9** | **30** | **50** |
| net.features[0].pad | 2.5 | 2 | 10 | - |
| net.features[0].conv | 12 | 7 | 20 | 50 |
"""

KNERON_SUMMARY = {
    "docker_version": "kneron/toolchain:v1",
    "comments": "",
    "kdp720/datapath bitwidth": "int8",
    "kdp720/ip_eval/fps": "250",
    "kdp720/ip_eval/ITC(ms)": "4.0 ms",
    "kdp720/ip_eval/cpu_node": "Softmax: /head/s, /head/t//Pow: /head/p",
    "gen fx model json": "model_fx_report.json",
}
KNERON_NODES = [
    line.split("|")
    for line in """|node|node origin|type|bw in|bw out|bw weight|node backend|CMD_node_idx|MAC_cycle|runtime(ms)|out_fmt
0|images|None|NPU|None|[8]|N/A|None|NaN|NaN|NaN|NaN
1|/a/Conv|/a/Conv|NPU|[8]|[16]|[8]|fused_a|2|700|1.000000|1W16C8B
2|/a/Relu|/a/Relu|NPU|[16]|[8]|[8]|↑
3|/head/s|/head/s|CPU|[8, 8]|[8]|[8]|cpu_fusion_node_/head/s|4|0|0.000000|RAW8
4|/c_pre_reshape|/c|NPU|[8]|[8]|[8]|↑
5|/c|/c|NPU|[8]|[8]|[8]|/c_KNERON_REFORMAT_next_0|6|2100|3.000000|1W16C8B""".splitlines()
]


def onnxruntime():
    def event(name, start, time, **args):
        return json.dumps({"cat": "Node", "dur": time, "ts": start, "ph": "X", "name": name, "args": args})

    events = [event("session_initialization", 0, 50)]
    for run, conv in enumerate([900, 100, 110]):
        at = 10000 * (run + 1)
        events += [
            event("c_fence_before", at, 1),
            event("c_out_nchwc_kernel_time", at, conv, op_name="Conv", provider="CUDAExecutionProvider"),
            *(event("body_kernel_time", at + 1010 + 20 * i, 10, op_name="Neg") for i in range(3)),
            event("loop_kernel_time", at + 1000, 80, op_name="Loop", provider="CPUExecutionProvider"),
            event("model_run", at, conv + 90),
        ]
    return "[\n" + ",\n".join(events) + "\n]\n"


TRTEXEC = """[
  { "count" : 10 }
, { "name" : "w.weight + Conv_1 + PWN(PWN(Sigmoid_2), Mul_3)", "timeMs" : 5, "averageMs" : 0.5, "percentage" : 80 }
, { "name" : "Reformatting CopyNode for Input Tensor 0 to Conv_4", "timeMs" : 1.25, "averageMs" : 0.125 }
]
"""


def trtexec_log(name_first):
    rows = [
        ("Layer", "Time (ms)   Avg. Time (ms)   Time %" if name_first else "Time(ms)  Avg.(ms)  Median(ms)  Time(%)")
    ]
    for name, total in [("Conv_1 + Relu_2", 5), ("(Unnamed Layer* 3) [Shuffle]", 1.25), ("Total", 6.25)]:
        rows.append((name, f"{total:.2f}   0.01   {'' if name_first else '0.01'}   50.0"))
    lines = ["=== Profile (10 iterations ) ===", *("   ".join(row if name_first else row[::-1]) for row in rows)]
    return "".join(f"[01/02/2025-10:11:12] [I]   {line}\n" for line in lines)


OPENVINO_ROWS = [("c", "EXECUTED", "Convolution"), ("r", "NOT_RUN", "Relu"), ("c_to_x", "EXECUTED", "Reorder")]


def openvino_csv():
    def block(times):
        rows = "".join(f"{';'.join(row)};jit;{ms};{ms};\n" for row, ms in zip(OPENVINO_ROWS, times, strict=True))
        return (
            f"layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);\n{rows}Total;;;;{sum(times)};0;\n\n"
        )

    return block([1.0, 0, 0.5]) + block([2.0, 0, 0.5])


def openvino_json():
    rows = zip(OPENVINO_ROWS, [1.5, 0, 0.5], strict=True)
    nodes = [{"name": name, "status": status, "node_type": op, "real_time": ms} for (name, status, op), ms in rows]
    return json.dumps({"avg_performance": {"nodes": nodes, "total_real_time": 2}})


def openvino_log():
    rows = zip(OPENVINO_ROWS, [1.5, 0, 0.5], strict=True)
    lines = (f"{n}  Status.{s}  layerType: {op}  execType: jit  realTime (ms): {ms}\n" for (n, s, op), ms in rows)
    return "".join(lines) + "Total time:     2.00 milliseconds\n"


def openvino_old_log(spell):
    rows = zip(OPENVINO_ROWS, [1500, 0, 500], strict=True)
    lines = (
        f"{name:30}{status:15}layerType: {op:11}realTime: {spell(us):10}cpu: {spell(us):10} execType: jit\n"
        for (name, status, op), us in rows
    )
    return "".join(lines) + f"Total time: {spell(2000)}  microseconds\n"


VELA_LOG = """Warning (supported operators) operator: CUSTOM, ofm: 'boxes'
Reason: Unsupported opType

Original Operator NNG Operator   Target Staging Usage  Peak% (Staging)  Op Cycles Network% (cycles)   NPU  SRAM AC \
MAC Count Name
----------------- -------------- ------ ------------- ---------------- ---------- ----------------- ----- -------- \
--------- ----
Conv2D            Conv2D         NPU             4096            87.15       5000             100.0  4000      900 \
    64000 stem
Custom            Passthrough    CPU                0             0.00          0              0.00     0        0 \
        0 boxes

Network summary for net
Accelerator configuration               Ethos_U55_128
Accelerator clock                                 500 MHz
"""
VELA = """TFLite_operator,NNG Operator,SRAM Usage,Peak%,Op Cycles,Network%,NPU,SRAM AC,DRAM AC,OnFlash AC,OffFlash AC,\
MAC Count,Network%,Util%,Name
CONV_2D,Conv2DBias,4096,100,5000,83.3,4000,900,0,0,10,64000,100,10,stem;bias
CONV_2D,Relu,0,0,0,0,0,0,0,0,0,0,0,100,stem;bias
ADD,Add,2048,50,1000,16.7,800,900,0,0,0,0,0,0,sum,total
"""
VELA_SUMMARY = (
    "experiment,network,accelerator_configuration,core_clock,inference_time" + ",other" * 20 + "\n"
    "default,net,Ethos_U55_128,500000000.0,1.3e-05" + ",0" * 20 + "\n"
)

_tflite = [("a, b", "Vx Delegate", 1500), ("c", "Convolution (NHWC, F32) IGEMM", 2000), ("d", "SOFTMAX", 250)]
_vlab = [
    ("pad", "Delegate", 100),
    ("a/Relu;a/Conv2D", "Conv", 700),
    ("mul b/mul", "Delegate", 50),
    ("b/Conv2D1", "Conv", 150),
]
_pyvlova = [("net.features[0].pad", "Pad", 2.5), ("net.features[0].conv", "Conv", 12)]
_kneron = [
    ("fused_a", "Conv+Relu", 1000),
    ("cpu_fusion_node_/head/s", "Softmax", None),
    ("/c_KNERON_REFORMAT_next_0", "Reformat", 3000),
]
_trtexec_log = [("Conv_1 + Relu_2", "Conv+Relu", 500), ("(Unnamed Layer* 3) [Shuffle]", None, 125)]
_openvino = [("c", "Convolution", 1500), ("c_to_x", "Reorder", 500)]
_kneron_summary = [["", "info"], *map(list, KNERON_SUMMARY.items())]

SAMPLES = {
    "perfcheck": Sample(
        PERFCHECK,
        4000,
        [
            ("", None, 500),
            ("stem", "Conv", 2000),
            ("stem@biases", "Bias", 750),
            ("stem/Relu6", "Clamp", 250),
            ("to planes", "Permute", 500),
        ],
    ),
    "ncs_table": Sample(NCS_TABLE, 3000, [("data", None, 5), ("conv1/Relu", None, 2500), ("pool1", "Pool", 495)]),
    "ncs_page": Sample(ncs_page(), 2000, [("conv1", "Conv", 1500), ("pool1", "Pool", 500)]),
    "tflite_text": Sample(tflite("\t", old=False), 3800, _tflite),
    "tflite_old_text": Sample(tflite("\t", old=True), 3800, _tflite),
    "tflite_csv": Sample(tflite(", ", old=False), 3800, _tflite),
    "tflite_old_csv": Sample(tflite(", ", old=True), 3800, _tflite),
    "tflite_2018": Sample(tflite_2018(), 3800, _tflite),
    "vlab": Sample(vlab(), 1010, _vlab),
    "vlab_page": Sample(VLAB_LOG + vlab(), 1010, _vlab),
    "vlab_html": Sample(f"<html><pre>{VLAB_LOG}{vlab().replace(chr(34), '&quot;')}</pre></html>", 1010, _vlab),
    "zhouyi": Sample(zhouyi(), None, [("in", "Input", None), ("fused", "Convolution+Eltwise", None)]),
    "pyvlova": Sample(PYVLOVA, 14.5, _pyvlova),
    "pyvlova_bare": Sample(
        PYVLOVA.replace("\n| ", "\n").replace(" |\n", "\n").replace("|---|\n", "\n"), 14.5, _pyvlova, True
    ),
    "kneron_text": Sample(f"Summary\n{tabbed(_kneron_summary)}\nkdp720\n{tabbed(KNERON_NODES)}", 4000, _kneron),
    "kneron_html": Sample(
        f"<h1>Summary</h1>{html_table(_kneron_summary)}<h2>kdp720</h2>{html_table(KNERON_NODES)}", 4000, _kneron
    ),
    "kneron_json": Sample(
        json.dumps(KNERON_SUMMARY, indent=1),
        4000,
        [("/head/s", "Softmax", None), ("/head/t", "Softmax", None), ("/head/p", "Pow", None)],
    ),
    "onnxruntime": Sample(
        onnxruntime(), 200, [("c_out_nchwc", "Conv", 110), ("body", "Neg", 30), ("loop", "Loop", 50)]
    ),
    "trtexec": Sample(
        TRTEXEC,
        625,
        [
            ("w.weight + Conv_1 + PWN(PWN(Sigmoid_2), Mul_3)", "Conv+Sigmoid+Mul", 500),
            ("Reformatting CopyNode for Input Tensor 0 to Conv_4", "Reformat", 125),
        ],
    ),
    "trtexec_log": Sample(trtexec_log(name_first=False), 625, _trtexec_log, True),
    "trtexec_old_log": Sample(trtexec_log(name_first=True), 625, _trtexec_log, True),
    "openvino_old_log": Sample(openvino_old_log(str), 2000, _openvino),
    "openvino_python_log": Sample(openvino_old_log(lambda us: str(timedelta(microseconds=us))), 2000, _openvino),
    "vela_log": Sample(VELA_LOG, 10, [("stem", "Conv2D", 10), ("boxes", "Custom", None)], True),
    "openvino_csv": Sample(openvino_csv(), 2000, _openvino),
    "openvino_json": Sample(openvino_json(), 2000, _openvino),
    "openvino_log": Sample(openvino_log(), 2000, _openvino),
    "vela": Sample(
        VELA.replace("sum,total", "sum"), None, [("stem;bias", "Conv2DBias+Relu", None), ("sum", "Add", None)]
    ),
    "vela_both": Sample(VELA + VELA_SUMMARY, 13, [("stem;bias", "Conv2DBias+Relu", 10), ("sum,total", "Add", 2)], True),
}


def own(layers, **report):
    """Lamina's JSON. Each layer is (name, op, time_us), with perhaps a dictionary of more keys."""
    rows = [
        {"name": n, "origin": [n], "op": op, "time_us": us, **(more[0] if more else {})} for n, op, us, *more in layers
    ]
    total = sum(row["time_us"] or 0 for row in rows)
    return json.dumps({"schema": 1, "source": "measured", "total_us": total, "layers": rows, **report})


_table = "| # | Layer | Op | Time us | Share |\n| 0 | a +1 | Conv | 5.0 | 50% |\n| | Total | | 10.0 | 100% |\n"
OWN = {
    "own_json": own(
        [("a", "Conv", 5, {"unit": "npu", "parts": [{"name": "a", "macs": 9}], "floor_us": 1})], total_us=10
    ),
    "own_csv": "row,name,origin,op,unit,kernel,precision,shape,time_us\n0,a,a | b,Conv,npu,,,,5\ntotal,,,,,,,,10\n",
    "own_markdown": f"# m\n- **Source** measured\n## Layers\n{_table}## By operator\n",
    "own_text": f"m\nSource      measured\nLayers\n{_table.replace('|', ' ')}By operator\n",
}


def rows_of(report):
    return [(layer["name"], layer["op"], layer["time_us"]) for layer in report["layers"]]


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name, sample in SAMPLES.items():
        Path(sys.argv[1], name).write_text(sample.text)
    for name, text in OWN.items():
        Path(sys.argv[1], name).write_text(text)
