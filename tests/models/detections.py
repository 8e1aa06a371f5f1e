"""Decoding and scoring detections, apart from Lamina's own code. A detection is x0, y0, x1, y1, score, class."""

import numpy as np

from support.judge import yolo_rows

# The 80 classes among the 90 of COCO's original numbering.
COCO_CLASSES = [n for n in range(90) if n not in (11, 25, 28, 29, 44, 65, 67, 68, 70, 82)]


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def overlap(box, boxes):
    """Intersection over union."""
    shared = np.clip(np.minimum(box[2:4], boxes[:, 2:4]) - np.maximum(box[:2], boxes[:, :2]), 0, None).prod(1)
    return shared / ((box[2:4] - box[:2]).prod() + (boxes[:, 2:4] - boxes[:, :2]).prod(1) - shared + 1e-12)


def _decode_yolox(rows, side):
    cells = np.array([(x, y, step) for step in (8, 16, 32) for y in range(side // step) for x in range(side // step)])
    return np.hstack([(rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4]) * cells[:, 2:], rows[:, 4:]])


def candidates(outputs, head, side, threshold):
    """From real-valued outputs; coordinates are fractions of the input."""
    if head == "ssd":
        boxes, classes, scores = (output[0, : int(outputs[3][0])] for output in outputs[:3])
        classes = [COCO_CLASSES.index(n) if n in COCO_CLASSES else -1 for n in classes]
        found = np.column_stack([boxes[:, [1, 0, 3, 2]], scores, classes])
    else:
        rows = yolo_rows(outputs[0]).astype(np.float32)
        rows = _decode_yolox(rows, side) if head == "yolox" else rows
        scores = rows[:, -80:] * (rows[:, 4:5] if rows.shape[1] == 85 else 1)
        boxes = corners(rows) / (side if rows[:, :2].max() > 2 else 1)
        found = np.column_stack([boxes, scores.max(1), scores.argmax(1)])
    return found[found[:, 4] >= threshold]


def suppress(found):
    found, kept = found[np.argsort(-found[:, 4], kind="stable")], []
    while len(found):
        kept.append(found[0])
        found = found[1:][(overlap(found[0], found[1:]) < 0.45) | (found[1:, 5] != found[0, 5])]
    return np.reshape(kept, (-1, 6))


def missing(detections, others, min_overlap, score_drop):
    """Those of `detections` that `others` lacks."""
    return [
        one.round(3).tolist()
        for one in detections
        if not any(
            (overlap(one, others) >= min_overlap) & (others[:, 5] == one[5]) & (others[:, 4] >= one[4] - score_drop)
        )
    ]


def _hits(detections, truth):
    """Whether each detection, best first, is the first to find some object. `truth` has a detection's columns."""
    hits, free = [], np.ones(len(truth), bool)
    for one in detections:
        overlaps = np.append(overlap(one, truth) * (free & (truth[:, 5] == one[5])), 0)
        hits.append(overlaps.max() >= 0.5)
        if hits[-1]:
            free[overlaps.argmax()] = False
    return np.array(hits, bool)


def map50(detections, truths):
    """In points, from a list of each for every picture."""
    hits = np.concatenate([_hits(found, truth) for found, truth in zip(detections, truths, strict=True)])
    found, precisions = np.concatenate(detections), []
    order = np.argsort(-found[:, 4], kind="stable")
    for label, count in zip(*np.unique(np.concatenate(truths)[:, 5], return_counts=True), strict=True):
        right = hits[order][found[order, 5] == label]
        precision = np.cumsum(right) / np.arange(1, len(right) + 1)
        precisions.append(np.maximum.accumulate(precision[::-1])[::-1][right].sum() / count)
    return 100 * np.mean(precisions)


def agreement_f1(detections, others):
    """From a list of each for every picture. Boxes agree when they have one class and overlap by half."""
    matched = sum(_hits(found, other).sum() for found, other in zip(detections, others, strict=True))
    return 2 * matched / sum(map(len, [*detections, *others]))
