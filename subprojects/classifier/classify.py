#!/usr/bin/env python3
"""Classifies camera frames with a pretrained ResNet, and records the results. It needs timm.

  classify.py results.npy 'daqirisrc uri=udp://0.0.0.0:4096
      ! cudareorder sequence=u32be@0 payload-offset=8 packets-per-frame=147
        input-format=u8 shape=224x224x3'

The source gives frames of HEIGHTxWIDTH or HEIGHTxWIDTHx3, in u8 or u16. PyTorch takes each where it
lies, on the host or on the GPU. A result has five rows of a class and its probability, and the
index and time of its frame. That of a frame with holes is marked as missing.
"""

import argparse
import itertools
import logging
import sys
import time
from collections.abc import Callable
from typing import Any

import gst_daqiri

TOP = 5
FULL_SCALE = {"u8": 255, "u16": 65535, "u16le": 65535}


def load_model(name: str, has_weights: bool, device: str) -> Callable[[list[Any]], Any]:
    """Returns a function from frames to their results, in host memory."""
    import timm
    import torch

    model = timm.create_model(name, pretrained=has_weights).eval().to(device)
    model.requires_grad_(False)
    config = timm.data.resolve_model_data_config(model)
    mean, std = (torch.tensor(config[key], device=device).view(3, 1, 1) for key in ("mean", "std"))
    size = config["input_size"][1:]

    def classify(frames: list[gst_daqiri.Frame]) -> Any:
        images = torch.stack([torch.from_dlpack(frame).to(device).float() for frame in frames])
        images = images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)
        if images.shape[2:] != size:
            images = torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)
        images = (images / FULL_SCALE[frames[0].format] - mean) / std
        probabilities, classes = model(images).softmax(1).topk(TOP)
        return torch.stack([classes.float(), probabilities], 2).cpu()

    return classify


def check_picture(frame: gst_daqiri.Frame) -> None:
    has_shape = len(frame.shape) > 1 and frame.shape[2:] in ((), (3,))
    if frame.format not in FULL_SCALE or frame.is_complex or not has_shape:
        sys.exit(f"{frame} is no picture. Set input-format and shape on cudareorder.")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("results", help="the recording to write, such as results.npy")
    parser.add_argument("source", help="a pipeline that gives frames, as gst-launch-1.0 takes it")
    parser.add_argument("--model", default="resnet18.a1_in1k", help="its name in timm")
    parser.add_argument("--no-weights", action="store_true", help="for measuring the speed")
    parser.add_argument("--batch", type=int, default=1, help="frames that are classified at once")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")

    import torch

    # The model is ready before the source starts, or packets would be lost while it loads.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    classify = load_model(options.model, not options.no_weights, device)
    pipeline = gst_daqiri.Pipeline(
        f"{options.source} ! appsink sync=false  appsrc ! filesink-gds name=results"
    )
    pipeline.element("results").props.location = options.results
    count, start = 0, time.monotonic()
    with pipeline:
        frames = pipeline.frames()
        while batch := list(itertools.islice(frames, max(options.batch, 1))):
            check_picture(batch[0])
            for frame, result in zip(batch, classify(batch), strict=True):
                pipeline.send_frame(result, like=frame)
            count += len(batch)
    print(f"{count} images, {count / (time.monotonic() - start):.1f} a second")


if __name__ == "__main__":
    try:
        main()
    except gst_daqiri.Error as error:
        sys.exit(str(error))
