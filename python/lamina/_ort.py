"""ONNX Runtime's interface."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._engine import Device, Engine, Fuse, Precision, Source
from ._errors import ArgumentError
from ._ort_trace import Trace
from ._ort_values import IOBinding, OrtValue, onnx_type_name

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._core import Port

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class SessionOptions:
    """Only the thread count and profiling have an effect. Any other attribute may be set."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = 2
    log_verbosity_level: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "lamina_profile"

    def add_session_config_entry(self, key: str, value: str) -> None:
        """These tune ONNX Runtime's internals, and have no effect."""

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        """Not needed: every plan is made for the shapes that it is given."""


@dataclass
class RunOptions:
    """Accepted by `run`, with no effect."""

    log_severity_level: int = 2

    def add_run_config_entry(self, key: str, value: str) -> None:
        """No effect."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A free dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    graph_name: str
    producer_name: str
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return ["CPUExecutionProvider"]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Lamina logs nothing, so this has no effect."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """No effect."""


def preload_dlls(*_: object, **__: object) -> None:
    """No effect: a device's driver is loaded when it is first used."""


def disable_telemetry_events() -> None:
    """Lamina has none."""


def _node_arg(port: Port) -> NodeArg:
    shape = [port["dim_names"][axis] if extent < 0 else extent for axis, extent in enumerate(port["shape"] or ())]
    return NodeArg(port["name"], onnx_type_name(port["type"]), shape)


class InferenceSession(Engine):
    """Runs an ONNX or TFLite model, in the file's own order, types and layout. Threads may share it: runs take turns.

    `threads` defaults to as many as the process may use. `isa` caps the instruction set. `device` chooses a GPU;
    `providers` does not.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        precision: Precision = "default",
        isa: str | None = None,
        fuse: Fuse = "all",
        device: Device = "cpu",
        disabled_optimizers: object = None,
        enable_fallback: object = None,
    ) -> None:
        self._device = device
        self._note_providers(providers)
        self._sess_options = sess_options or SessionOptions()
        if threads is None:
            threads = self._sess_options.intra_op_num_threads
        super().__init__(path_or_bytes, threads, precision, isa, fuse, device)
        self._trace = Trace() if self._sess_options.enable_profiling else None
        self.set_timers(self._trace is not None)
        self._input_names = [port["name"] for port in self._model["inputs"]]
        self._output_index = {port["name"]: index for index, port in enumerate(self._model["outputs"])}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._model["outputs"]]

    def get_modelmeta(self) -> ModelMetadata:
        texts = {key: value.decode(errors="replace") for key, value in self._model["metadata"]}
        return ModelMetadata(self._model["name"] or "", self._model["producer"] or "", texts)

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: {} for provider in self.get_providers()}

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: weights are packed once."""
        return []

    def set_providers(self, providers: Providers = None, provider_options: object = None) -> None:
        """The session stays on its device."""
        self._note_providers(providers)

    def disable_fallback(self) -> None:
        """No effect."""

    enable_fallback = disable_fallback

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them, as new arrays."""
        try:
            inputs = [input_feed[name] for name in self._input_names]
        except KeyError:
            inputs = None
        if inputs is None or len(inputs) != len(input_feed):
            raise ArgumentError(f"the model's inputs are {self._input_names}, but {list(input_feed)} were given")
        if not output_names:
            return self._run(inputs)
        try:
            wanted = [self._output_index[name] for name in output_names]
        except KeyError as unknown:
            raise ArgumentError(f"no output is named {unknown}; the model has {list(self._output_index)}") from None
        outputs = self._run(inputs)
        return [outputs[index] for index in wanted]

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, values: Mapping[str, OrtValue], run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, values)]

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._deliver(self.run(list(iobinding._targets), iobinding._inputs))

    def end_profiling(self) -> str:
        """Writes the runs so far as ONNX Runtime's trace, and gives the file's name; "" unless profiling was on."""
        trace, self._trace = self._trace, None
        self.set_timers(False)
        return trace.save(self._sess_options.profile_file_prefix) if trace else ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.set_timers(self._trace is not None)

    def _note_providers(self, providers: Providers) -> None:
        listed = [providers] if isinstance(providers, str) else providers or ()
        names = [provider if isinstance(provider, str) else provider[0] for provider in listed]
        if self._device == "cpu" and (missing := [name for name in names if name not in get_available_providers()]):
            warnings.warn(f"{missing[0]} is not available, so the CPU is used; `device` chooses a GPU", stacklevel=3)

    def _run(self, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
        return self._trace.record(self._session, inputs) if self._trace else self._session.run(inputs)
