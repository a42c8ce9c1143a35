"""OpenCV 4's default face cascade, as a child of `benchmarks.cascade`. It needs only NumPy and OpenCV 4.

For each line of standard input, which names a .npy file with an RGB picture, it prints one line of JSON.
"""

import json
import sys
import time
from typing import Any

import cv2
import numpy as np


def main(scale_step: float) -> None:
    opencv: Any = cv2  # the types at hand are OpenCV 5's
    if not hasattr(opencv, "CascadeClassifier"):
        sys.exit(f"{sys.executable} has OpenCV {opencv.__version__}, which has no CascadeClassifier: install 4.x")
    opencv.setNumThreads(1)
    cascade = opencv.CascadeClassifier(opencv.data.haarcascades + "haarcascade_frontalface_default.xml")
    for line in sys.stdin:
        rgb = np.load(line.rstrip("\n"))
        started = time.process_time()
        grey = opencv.cvtColor(rgb, opencv.COLOR_RGB2GRAY)
        boxes, neighbours = cascade.detectMultiScale2(grey, scale_step, 1)
        seconds = time.process_time() - started
        print(json.dumps([np.array(boxes).tolist(), np.array(neighbours).tolist(), seconds]), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
