"""Whole models against their format's own engine: the benchmark's networks, the corpus, and exported families."""

import platform
from functools import cached_property

import numpy as np
import onnx
import pytest
from detections import candidates, corners, map50, missing, suppress
from layers import layer_steps
from recipes import (
    CORPUS_MODELS,
    QUANTISED_CORPUS_MODELS,
    Recipe,
    five_pictures,
    input_size,
    make_feed,
    read_photo,
)

import lamina
from bench import families, networks
from support import corpus_path, run_lamina
from support.cases import exhaustive
from support.integer_form import integer_form
from support.judge import ModelFile
from support.onnx_models import named
from support.pictures import imagenet, letterbox, stretch

GENERATED = {
    f"{define.__name__}_{form}.onnx": Recipe(preprocess)
    for define, (_, preprocess) in networks.NETWORKS.items()
    for form in ("float", "qdq")
}
FAMILIES = [pytest.param(name, marks=pytest.mark.full) for name in families.file_names()]
QUANTISED = [name for name in GENERATED if "qdq" in name] + QUANTISED_CORPUS_MODELS
QUANTISED_FAMILIES = [family for family in FAMILIES if "qdq" in family.values[0]]


class Subject:
    """A model with its recipe, and Lamina's session of it."""

    def __init__(self, name, device="cpu"):
        self.device = device
        if name in CORPUS_MODELS:
            path, self.recipe = corpus_path("models", name), CORPUS_MODELS[name]
        elif name in GENERATED:
            path, self.recipe = networks.make_networks()[0].with_name(name), GENERATED[name]
        else:
            if not (families.FOLDER / name).exists():
                pytest.importorskip("timm", reason="`make test-full` installs PyTorch and timm")
            path, self.recipe = families.make_file(name), Recipe(imagenet)
        self.model = ModelFile(path)

    @cached_property
    def session(self):
        return lamina.InferenceSession(self.model.path, threads=1, device=self.device)

    def run(self, feed):
        return self.session.run(None, named(self.session, feed))

    def feed(self, picture, nudged=False):
        return make_feed(self.model, self.recipe, picture, nudged)

    def candidates(self, outputs, threshold):
        side = input_size(self.model.inputs[0], self.recipe)[0]
        return candidates(self.model.real(outputs), self.recipe.head, side, threshold)

    def assert_within_a_point(self, score, at_least):
        """`score` takes an engine's function from feed to outputs."""
        actual, expected = score(self.run), score(self.model.oracle)
        assert expected >= at_least, "the recipe is wrong"
        assert abs(actual - expected) <= 1 or abs(actual - score(self.model.plain_oracle)) <= 1, (actual, expected)


def test_every_corpus_model_has_a_recipe(corpus):
    paths = [path for path in (corpus / "models").iterdir() if path.suffix in (".onnx", ".tflite")]
    assert {path.name for path in paths} == set(CORPUS_MODELS)
    assert {path.name for path in paths if ModelFile(path).kind != "float"} == set(QUANTISED_CORPUS_MODELS)


@pytest.mark.parametrize("name", [*GENERATED, *CORPUS_MODELS, *FAMILIES])
def test_outputs_match(name, device="cpu"):
    subject, pictures = Subject(name, device), five_pictures()
    feeds = [subject.feed(picture) for picture in pictures]
    nudged = [subject.feed(picture, nudged=True) for picture in pictures]
    verdicts = subject.model.judge([subject.run(feed) for feed in feeds], feeds, nudged)
    print(*(f"{name} {verdict.part}: {verdict.error:.2g} of {verdict.limit:.2g}" for verdict in verdicts), sep="\n")
    assert [verdict for verdict in verdicts if not verdict.passed] == []


@pytest.mark.parametrize("name", [name for name, recipe in CORPUS_MODELS.items() if recipe.head])
def test_detections_match(name, device="cpu"):
    """Each engine's confident boxes are among the other's candidates."""
    subject, confident = Subject(name, device), 0
    min_overlap, score_drop = (0.98, 0.01) if subject.model.kind == "float" else (0.7, 0.2)
    least_score = 0.6 if subject.recipe.head == "ssd" else 0.5  # an SSD keeps ten boxes, so weak ones come and go
    for feed in map(subject.feed, five_pictures()):
        actual, expected = (subject.candidates(run(feed), 0.25) for run in (subject.run, subject.model.oracle))
        for one, other in ((actual, expected), (expected, actual)):
            boxes = suppress(one[one[:, 4] >= least_score])
            assert missing(boxes, other, min_overlap, score_drop) == []
            confident += len(boxes)
    assert confident >= 8


ON_OPENCL = ["mnist_cntk.onnx", "mlperf_resnet8_cifar10_float.tflite", "ultraface_rfb_320.onnx"]


@pytest.mark.full
@pytest.mark.parametrize("name", [*ON_OPENCL, *exhaustive(sorted(CORPUS_MODELS.keys() - ON_OPENCL))])
def test_on_opencl(opencl, name):
    test_outputs_match(name, "opencl")
    if CORPUS_MODELS[name].head:
        test_detections_match(name, "opencl")


@pytest.mark.parametrize("name", QUANTISED + QUANTISED_FAMILIES)
def test_each_layer_is_within_one_step(name):
    subject = Subject(name)
    steps = layer_steps(subject.model, subject.feed(five_pictures()[1]))
    assert len(steps) > 20
    assert {layer: count for layer, count in steps.items() if count > 1} == {}


def assert_same_bits(name, variants, rewrite=lambda path: path):
    subject = Subject(name)
    feed = subject.feed(five_pictures()[1])
    expected = subject.run(feed)
    for options in variants:
        for one, other in zip(run_lamina(rewrite(subject.model.path), feed, **options), expected, strict=True):
            np.testing.assert_array_equal(one, other, err_msg=str(options), strict=True)


INTEGER = [name for name in QUANTISED if "hybrid" not in name and "dynquant" not in name]


@pytest.mark.parametrize("name", INTEGER + QUANTISED_FAMILIES)
def test_integer_results_do_not_depend_on_options(name):
    instruction_sets = [{"isa": "portable"}] + [{"isa": "avx2"}] * (platform.machine() == "x86_64")
    assert_same_bits(name, [*instruction_sets, {"threads": 2}, {"threads": 3}, {"fuse": "ops"}, {"fuse": "none"}])


@pytest.mark.full
@pytest.mark.parametrize("name", INTEGER)
def test_integer_results_are_those_of_the_plain_definitions(name):
    """The references run QDQ as it is written, in float, so they are given its integer form."""
    is_qdq = "qdq" in name or name.startswith("st_")
    assert_same_bits(name, [{"isa": "reference"}], lambda path: integer_form(onnx.load(path)) if is_qdq else path)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [name for name in QUANTISED_CORPUS_MODELS if CORPUS_MODELS[name].first_class is not None]
)
def test_top1_is_within_a_point(name):
    subject, paths = Subject(name), sorted(corpus_path("images/imagenet/test").glob("*.jpg"))
    labels = np.array([int(path.name.partition("_")[0]) for path in paths]) + subject.recipe.first_class
    feeds = [subject.feed(read_photo(path)) for path in paths]
    subject.assert_within_a_point(lambda run: 100 * sum(labels == [run(f)[0].argmax() for f in feeds]) / len(feeds), 50)


def read_truth(photo_path, picture, fit):
    """The photo's labelled boxes, as fractions of the model's square input."""
    label_path = photo_path.parents[1] / "labels" / f"{photo_path.stem}.txt"
    rows = np.array(label_path.read_text().split() if label_path.exists() else [], float).reshape(-1, 5)
    filled = {stretch: 1, letterbox: np.tile(picture.shape[1::-1], 2) / max(picture.shape)}[fit]
    return np.column_stack([(corners(rows[:, 1:]) - 0.5) * filled + 0.5, np.ones(len(rows)), rows[:, 0]])


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in QUANTISED_CORPUS_MODELS if CORPUS_MODELS[name].head])
def test_map50_is_within_a_point(name):
    subject = Subject(name)
    photos = {path: read_photo(path) for path in sorted(corpus_path("images/coco/test/images").glob("*.jpg"))}
    truths = [read_truth(path, picture, subject.recipe.fit) for path, picture in photos.items()]

    def score(run):
        return map50([suppress(subject.candidates(run(subject.feed(p)), 0.01)) for p in photos.values()], truths)

    subject.assert_within_a_point(score, 20)
