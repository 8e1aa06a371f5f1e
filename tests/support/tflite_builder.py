"""Small TFLite files, made with LiteRT's own schema."""

import io
import zipfile
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


@dataclass
class Tensor:
    """A constant if it has `data`. A -1 in `shape` is a free dimension. `fields` are set on the schema's tensor."""

    dtype: type = np.float32
    shape: tuple = ()
    data: np.ndarray | None = None
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    name: str | None = None
    fields: dict | None = None


def constant(data, dtype=None, **more):
    """Python integers become int32, and Python floats float32."""
    if dtype is None and not isinstance(data, np.ndarray | np.generic):
        dtype = np.int32 if np.asarray(data).dtype.kind == "i" else np.float32
    data = np.asarray(data, dtype)
    return Tensor(data.dtype.type, data.shape, data, **more)


def like(array, **more):
    return Tensor(array.dtype.type, array.shape, **more)


def table(kind, **fields):
    """table("Conv2DOptions", strideW=1)"""
    made = getattr(schema, kind + "T")()
    for field, value in fields.items():
        assert hasattr(made, field), field
        setattr(made, field, value)
    return made


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def unpack(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def append_files(content, files, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO(content)
    with zipfile.ZipFile(stream, "a", compression) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return stream.getvalue()


class ModelBuilder:
    """Tensors and operators go to the newest subgraph. Tensors are known by their indices."""

    def __init__(self):
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")], metadata=[])
        self.start_subgraph()

    def start_subgraph(self):
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def buffer(self, content):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(content, np.uint8)))
        return len(self.model.buffers) - 1

    def metadata(self, name, content):
        self.model.metadata.append(table("Metadata", name=name, buffer=self.buffer(content)))

    def tensor(self, tensor):
        """Takes a Tensor, an index, None for an omitted input, or the values of a constant."""
        if tensor is None or isinstance(tensor, Index):
            return -1 if tensor is None else tensor
        tensor = tensor if isinstance(tensor, Tensor) else constant(tensor)
        index = Index(len(self.graph.tensors))
        made = table("Tensor", name=f"t{index}" if tensor.name is None else tensor.name)
        made.type = getattr(schema.TensorType, np.dtype(tensor.dtype).name.upper())
        made.shape = [abs(extent) for extent in tensor.shape]
        made.shapeSignature = list(tensor.shape) if -1 in tensor.shape else None
        made.buffer = 0 if tensor.data is None else self.buffer(tensor.data.tobytes())
        if tensor.scale is not None:
            scale = np.atleast_1d(np.float32(tensor.scale))
            zero_point = np.broadcast_to(np.int64(tensor.zero_point), scale.shape).copy()
            made.quantization = table(
                "QuantizationParameters", scale=scale, zeroPoint=zero_point, quantizedDimension=tensor.axis
            )
        vars(made).update(tensor.fields or {})
        self.graph.tensors.append(made)
        return index

    def input(self, tensor):
        self.graph.inputs.append(self.tensor(tensor))
        return self.graph.inputs[-1]

    def operator(self, name, inputs, outputs=None, options=None):
        """A name that is no builtin is a custom operator, whose `options` are bytes. Returns the outputs' indices."""
        code = getattr(schema.BuiltinOperator, name, None)
        custom = {"customCode": name} if code is None else {}
        code = schema.BuiltinOperator.CUSTOM if code is None else code
        made = table("Operator", opcodeIndex=len(self.model.operatorCodes))
        version = 2 if name == "BROADCAST_TO" else 1  # the least that LiteRT registers
        self.model.operatorCodes.append(
            table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version, **custom)
        )
        made.inputs = [self.tensor(tensor) for tensor in inputs]
        made.outputs = [self.tensor(tensor) for tensor in outputs or [Tensor()]]
        kind = type(options).__name__[:-1]
        if custom:
            made.customOptions = list(options or b"")
        elif hasattr(schema.BuiltinOptions2, kind):
            made.builtinOptions2Type, made.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), options
        elif options:
            made.builtinOptionsType, made.builtinOptions = getattr(schema.BuiltinOptions, kind), options
        self.graph.operators.append(made)
        return list(made.outputs)

    def finish(self, outputs):
        """Gives the newest subgraph its outputs, and returns the file so far."""
        self.graph.outputs = list(outputs)
        return pack(self.model)


class Index(int):
    """A tensor's index, told apart from a constant integer."""


def single_operator(name, inputs, outputs=None, options=None):
    """Each Tensor without data becomes an input of the graph."""
    builder = ModelBuilder()
    inputs = [builder.input(x) if isinstance(x, Tensor) and x.data is None and not x.fields else x for x in inputs]
    return builder.finish(builder.operator(name, inputs, outputs, options))
