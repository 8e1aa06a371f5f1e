"""Reading estimates, and a target simple enough to work out by hand."""


def rows(report, unit):
    return [layer for layer in report["layers"] if layer["unit"] == unit]


def nodes(report, unit):
    return {name for layer in rows(report, unit) for name in layer["origin"]}


def total(report, unit, key="time_us"):
    return sum(layer[key] for layer in rows(report, unit))


def toy_target(**changes):
    """At 1 MHz, so that a cycle is a microsecond. `npu` is laid over its own."""
    engines = {"array": {"ops": ["Conv"], "inputs": 8, "outputs": 8, "cycles": 1}, "rest": {"cycles": 0.5}}
    return {
        "name": "toy",
        "conversion": "int8",
        "operators": ["Conv", "Relu", "Add", "Concat", "Reshape", "Sigmoid", "MaxPool", "Pad"],
        "host": {"mhz": 1, "engines": {"all": {"cycles": 10}}},
        **changes,
        "npu": {"mhz": 1, "engines": engines, **changes.get("npu", {})},
    }
