"""Names what is in some pictures with ResNet-18, and checks the logits against timm's.

make resnet ARGS=photo.jpg
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images

import tdc

NAME = "timm/resnet18.a1_in1k"


def main() -> int:
    parser = argparse.ArgumentParser(description="Names what is in pictures.")
    parser.add_argument("pictures", nargs="*", help="by default, the two that scikit-learn carries")
    paths = parser.parse_args().pictures or load_sample_images().filenames

    print(f"Fetching {NAME}", flush=True)
    weights = tdc.map_file(hf_hub_download(NAME, "model.safetensors"))
    theirs = timm.create_model(f"hf_hub:{NAME}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    try:
        images = torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths])
    except OSError as fault:
        parser.error(str(fault))

    start = time.perf_counter()
    logits = tdc.load(Path(__file__).with_name("resnet.td")).classify(weights, images).numpy()
    print(f"Compiled and ran in {time.perf_counter() - start:.2f} s")
    names = timm.data.ImageNetInfo()
    for path, scores in zip(paths, logits, strict=True):
        best = (names.index_to_description(i).split(",")[0] for i in np.argsort(-scores)[:3])
        print(f"{Path(path).name}: {', or '.join(best)}")

    with torch.no_grad():
        wanted = theirs(images).numpy()
    error = np.abs(logits - wanted).max() / np.ptp(wanted)
    print(
        "ok    " if error < 1e-4 else "FAILED",
        f"logits differ from timm's by {error:.1e} of their range",
    )
    return 0 if error < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
