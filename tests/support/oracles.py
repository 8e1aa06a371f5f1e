"""Each format's own engine, on one thread. They are imported on use, as that takes a while."""

import onnx

from .onnx_models import model_source, named, with_unsigned_weights


def ort_session(model, optimise=False):
    """Unoptimised, a QDQ model is computed in float. Either way, integer sums do not saturate."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    if optimise:
        source = model_source(model)
        model = with_unsigned_weights(onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source))
    else:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model_source(model), options, ["CPUExecutionProvider"])


def run_ort(model, feed, optimise=False):
    session = ort_session(model, optimise)
    return session.run(None, named(session, feed))


def litert_interpreter(model, kernels="AUTO", **options):
    """`kernels` is "AUTO" (XNNPACK), "BUILTIN_REF" or "BUILTIN_WITHOUT_DEFAULT_DELEGATES"."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    source = {"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}
    return Interpreter(**source, num_threads=1, experimental_op_resolver_type=OpResolverType[kernels], **options)


def run_interpreter(interpreter, feed):
    """`feed` is a dictionary by name, or a list in the model's order."""
    ports = interpreter.get_input_details()
    values = [feed[port["name"]] for port in ports] if isinstance(feed, dict) else feed
    for port, value in zip(ports, values, strict=True):
        if tuple(port["shape"]) != value.shape:
            interpreter.resize_tensor_input(port["index"], value.shape)
    interpreter.allocate_tensors()
    for port, value in zip(ports, values, strict=True):
        interpreter.set_tensor(port["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run_litert(model, feed, kernels="AUTO"):
    return run_interpreter(litert_interpreter(model, kernels), feed)
