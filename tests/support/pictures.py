"""Pictures, as height x width x 3 arrays of RGB bytes, and the usual ways to scale them."""

import numpy as np
from PIL import Image


def synthetic_picture(height, width, seed):
    """Noise at every scale, with a photo's contrast and its mostly shared colour channels."""
    random = np.random.default_rng(seed)
    total = np.zeros((height, width, 3), np.float32)
    for cells in (3, 6, 12, 24, 48, 96, 192):
        noise = 0.7 * random.integers(0, 256, (cells, cells, 1)) + 0.3 * random.integers(0, 256, (cells, cells, 3))
        total += (stretch(noise.astype(np.uint8), height, width) - np.float32(128)) * (3 / cells) ** 0.3
    return np.clip(128 + 60 * total / total.std(), 0, 255).astype(np.uint8)


def stretch(picture, height, width):
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))


def letterbox(picture, height, width, centred=True):
    scale = min(height / picture.shape[0], width / picture.shape[1])
    rows, columns = round(picture.shape[0] * scale), round(picture.shape[1] * scale)
    top, left = ((height - rows) // 2, (width - columns) // 2) if centred else (0, 0)
    canvas = np.full((height, width, 3), 114, np.uint8)
    canvas[top : top + rows, left : left + columns] = stretch(picture, rows, columns)
    return canvas


def nudge(picture):
    """Moves 1% of the values by one grey level."""
    steps = np.random.default_rng(0).choice([-1, 0, 1], picture.shape, p=[0.005, 0.99, 0.005])
    return np.clip(picture + steps, 0, 255).astype(np.uint8)


def unit(picture):
    return picture / np.float32(255)


def imagenet(picture):
    return (unit(picture) - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
