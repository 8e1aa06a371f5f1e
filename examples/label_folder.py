"""Labels every photo of a folder with an ImageNet classifier, on a Ray cluster or on this machine.

    python label_folder.py mobilenet_v2.onnx photos/ labels/

The session is pickled with the model's bytes, so the other machines need the package but not the file.
"""

import argparse
import io

import numpy as np
import ray
from PIL import Image, ImageOps

import lamina

MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


class Labeller:
    """Ray makes one in each worker, and calls it on batch after batch."""

    def __init__(self, session: lamina.InferenceSession) -> None:
        self.session, self.input = session, session.get_inputs()[0].name

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        scores = np.stack([self.scores_of(content) for content in batch["bytes"]])
        return {"path": batch["path"], "label": scores.argmax(1), "score": scores.max(1)}

    def scores_of(self, content: bytes) -> np.ndarray:
        photo = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
        pixels = (np.asarray(ImageOps.fit(photo, (224, 224))) - MEAN) / STD
        return self.session.run(None, {self.input: pixels.transpose(2, 0, 1)[None]})[0].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("photos", help="a folder, or an address such as s3://bucket/photos")
    parser.add_argument("labels", help="the folder to write Parquet files to")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()

    session = lamina.InferenceSession(arguments.model, threads=1)  # Ray gives each worker one processor
    photos = ray.data.read_binary_files(arguments.photos, include_paths=True, file_extensions=["jpg", "jpeg", "png"])
    workers = ray.data.ActorPoolStrategy(size=arguments.workers)
    labels = photos.map_batches(Labeller, fn_constructor_args=(session,), compute=workers, batch_size=16, num_cpus=1)
    labels.write_parquet(arguments.labels)


if __name__ == "__main__":
    main()
