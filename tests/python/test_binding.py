"""The Python package, beside the two packages whose interfaces it takes."""

import pickle

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import lamina
from support import assert_close, litert_interpreter, make_model, ort_session, run_interpreter, single_node

X = np.arange(-6, 6, dtype=np.float32).reshape(4, 3)
FEED = {"x": X, "y": np.float32([1, 2, 3])}


@pytest.fixture
def path(tmp_path):
    nodes = [make_node("Add", ["x", "y"], ["sum"]), make_node("Mul", ["sum", "gain"], ["product"])]
    inputs = {"x": (np.float32, ["batch", 3]), "y": FEED["y"]}
    model = make_model(nodes, inputs, ["product", "sum"], {"gain": np.float32([2, 3, 4])})
    onnx.helper.set_model_props(model, {"names": "{0: 'café'}"})
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_an_onnx_runtime_script_needs_only_its_import_changed(path):
    def script(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.enable_mem_pattern = False
        session = ort.InferenceSession(str(path), sess_options=options, providers=["CPUExecutionProvider"])
        session.set_providers(["CPUExecutionProvider"])
        ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        results = session.run(None, FEED), session.run(["sum"], FEED, ort.RunOptions())
        return ports, results, session.get_modelmeta().custom_metadata_map, session.get_providers()

    np.testing.assert_equal(script(lamina), script(pytest.importorskip("onnxruntime")))


def test_a_script_that_binds_values_and_profiles(path, tmp_path):
    def script(ort):
        options = ort.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / ort.__name__)
        session = ort.InferenceSession(path, options)
        binding, y = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(FEED["y"].copy())
        sums = ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32)
        binding.bind_cpu_input("x", X)
        binding.bind_ortvalue_input("y", y)
        binding.bind_ortvalue_output("sum", sums)
        binding.bind_output("product")
        y.update_inplace(-FEED["y"])
        session.run_with_iobinding(binding)
        [value] = session.run_with_ort_values(["sum"], {"x": ort.OrtValue.ortvalue_from_numpy(X), "y": y})
        profile = lamina.show(session.end_profiling()).to_dict()
        assert (profile["runs"], "Add" in profile["layers"][0]["op"]) == (2, True)
        return binding.copy_outputs_to_cpu(), sums.numpy(), value.numpy(), value.shape(), value.data_type()

    np.testing.assert_equal(script(lamina), script(pytest.importorskip("onnxruntime")))


def test_a_litert_script_that_tries_a_delegate(path):
    with pytest.raises(ValueError, match="libedgetpu"):
        lamina.load_delegate("libedgetpu.so.1")
    options = {"experimental_op_resolver_type": lamina.OpResolverType.AUTO, "experimental_preserve_all_tensors": False}
    assert len(lamina.Interpreter(path, experimental_delegates=[], **options).get_input_details()) == 2
    with pytest.raises(TypeError, match="threads"):
        lamina.Interpreter(path, threads=1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "q", "?"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_and_shape_passes_through(dtype, shape):
    x = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    [y] = lamina.InferenceSession(single_node("Identity", {"x": x}).SerializeToString()).run(None, {"x": x})
    np.testing.assert_array_equal(y, x, strict=True)


UNALIGNED = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.repeat(2, 1)[:, ::2], UNALIGNED, X.tolist(), memoryview(X)])
def test_inputs_may_lie_in_memory_in_any_way(path, x):
    assert_close(lamina.InferenceSession(path).run(None, {**FEED, "x": x}), ort_session(path).run(None, FEED), 0)


def test_outputs_belong_to_the_caller():
    session = lamina.InferenceSession(single_node("NonZero", {"x": X}).SerializeToString())
    inputs = [X, np.zeros_like(X), X + 1]
    results = [session.run(None, {"x": x})[0] for x in inputs]
    del session
    assert_close(results, [np.array(x.nonzero()) for x in inputs])


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": X}, r"inputs are \['x', 'y'\], but \['x'\]"),
        (None, {**FEED, "z": X}, "'z'"),
        (["total"], FEED, "no output is named 'total'"),
        (None, {**FEED, "x": X.astype(np.float64)}, "float64"),
        (None, {**FEED, "x": X.astype(">f4")}, "native byte order"),
        (None, {**FEED, "x": X.astype(np.complex64)}, "input 'x' takes float32"),
        (None, {**FEED, "x": np.zeros([1] * 9, np.float32)}, "rank at most 8"),
        (None, {**FEED, "x": X.T}, "3x4"),
    ],
)
def test_a_wrong_call_is_explained_and_harmless(path, names, feed, message):
    session = lamina.InferenceSession(path)
    expected = session.run(None, FEED)
    with pytest.raises(lamina.Error, match=message) as caught:
        session.run(names, feed)
    assert isinstance(caught.value, ValueError)
    assert_close(session.run(None, FEED), expected, 0)


def test_failures_to_open_carry_the_library_message(path):
    with pytest.raises(OSError, match=r"absent\.onnx"):
        lamina.InferenceSession(path.with_name("absent.onnx"))
    with pytest.raises(lamina.ModelError):
        lamina.InferenceSession(path.read_bytes()[:60])
    with pytest.raises(lamina.UnsupportedError, match="Unheard"):
        model = make_model([make_node("Unheard", ["x"], ["y"], domain="example")], {"x": X}, {"y": X})
        lamina.InferenceSession(model.SerializeToString())
    with pytest.raises(lamina.ArgumentError, match="default, strict, fast"):
        lamina.InferenceSession(path, precision="half")
    with pytest.raises(lamina.Error, match="z80"):
        lamina.InferenceSession(path, isa="z80")
    with pytest.raises(lamina.ArgumentError, match="path"):
        lamina.InferenceSession(f"{path}\0")


def test_a_pickle_holds_the_model_and_its_options(path):
    session = lamina.InferenceSession(path, threads=2)
    pickled = pickle.dumps(session)
    path.unlink()
    twin = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert_close(twin.run(None, FEED), session.run(None, FEED), 0)
    assert twin.get_plan()["threads"] == 2


def test_external_weights_are_found_after_a_change_of_folder(path, monkeypatch):
    expected = ort_session(path).run(None, FEED)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    monkeypatch.chdir(path.parent)
    session = lamina.InferenceSession(path.name)
    monkeypatch.chdir("/")
    assert_close(pickle.loads(pickle.dumps(session)).run(None, FEED), expected, 0)


def test_the_plan_has_times_once_timers_are_on():
    session = pickle.loads(pickle.dumps(lamina.InferenceSession("zoo:mobilenet_v2", threads=1)))
    assert session.get_plan() is None
    session.set_timers(True)
    [port] = session.get_inputs()
    session.run(None, {port.name: np.zeros(port.shape, np.float32)})
    steps = session.get_plan()["steps"]
    assert all(step["time_us"] >= 0 for step in steps)
    assert 290e6 < sum(step["macs"] for step in steps) < 320e6


@pytest.mark.parametrize(
    "name", ["mlperf_vww_96_int8", "mlperf_resnet8_cifar10_float", "ssd_mobilenet_v1_coco_quant_metadata"]
)
def test_interpreter_describes_a_file_as_litert_does(corpus, name):
    def details(interpreter):
        interpreter.allocate_tensors()
        return interpreter.get_input_details(), interpreter.get_output_details(), interpreter.get_signature_list()

    path = corpus / "models" / f"{name}.tflite"
    np.testing.assert_equal(details(lamina.Interpreter(model_path=str(path))), details(litert_interpreter(path)))


def test_interpreter_stores_resizes_and_checks_its_tensors(path):
    interpreter, expected = lamina.Interpreter(model_content=path.read_bytes()), ort_session(path).run(None, FEED)
    x, product = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    with pytest.raises(ValueError, match=r"is float32\[1, 3\], not float32\[4, 3\]"):
        interpreter.set_tensor(x, X)
    with pytest.raises(ValueError, match="does not fit"):
        interpreter.resize_tensor_input(x, [4, 4], strict=True)
    with pytest.raises(ValueError, match="not an input"):
        interpreter.set_tensor(product, X)
    assert_close(run_interpreter(interpreter, FEED), expected, 0)
    interpreter.tensor(x)()[:] = -FEED["y"]
    twin = pickle.loads(pickle.dumps(interpreter))
    twin.invoke()
    assert_close(twin.get_tensor(product), np.zeros_like(X), 0)
    assert_close(interpreter.get_signature_runner()(**FEED)["sum"], expected[1], 0)


def test_a_provider_that_is_not_there_gives_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        session = lamina.InferenceSession("zoo:mobilenet_v2", providers=[("CUDAExecutionProvider", {})])
    assert session.get_providers() == ["CPUExecutionProvider"]
