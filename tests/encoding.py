"""Writes one scene in the many ways that people save it."""

from fractions import Fraction

import av
import numpy as np

from facesieve.pipeline.sample_media import RATE

H264 = {"crf": "12", "preset": "veryfast"}
_MATRICES = {"ITU601": 6, "ITU709": 1, "BT2020": 9}


def encode(
    target, images, codec="libx264", options=H264, *, format=None, pixels="yuv420p", matrix="ITU601", full_range=False,
    times=None, muxing=None, prepare=None, before=None,
):  # fmt: skip
    """`times` are in frames. `prepare` changes the video stream, and `before` adds streams ahead of it."""
    with av.open(target, "w", format, container_options=muxing) as container:
        finish = before and before(container)
        stream = container.add_stream(codec, RATE, options=dict(options))
        context = stream.codec_context
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if index == 0:
                context.width, context.height, context.pix_fmt = frame.width, frame.height, pixels
                context.thread_count = 1
                if pixels.startswith("yuv"):
                    context.colorspace, context.color_range = _MATRICES[matrix], 1 + full_range
                if prepare:
                    prepare(stream)
            if pixels.startswith("yuv"):
                frame = frame.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=1 + full_range)
            frame.pts, frame.time_base = index if times is None else times[index], Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if finish:
            finish()
    return target


def sound(container, seconds=1):
    stream = container.add_stream("aac", 8000, layout="mono")

    def finish():
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux(stream.encode(frame) + stream.encode(None))

    return finish


def cover_art(container):
    stream = container.add_stream("png", RATE)
    context = stream.codec_context
    context.width, context.height, context.pix_fmt = 900, 900, "rgb24"
    stream.disposition = av.stream.Disposition.attached_pic
    cover = av.VideoFrame.from_ndarray(np.zeros((900, 900, 3), np.uint8), "rgb24")
    return lambda: container.mux(stream.encode(cover) + stream.encode(None))


def as_hdr(image, transfer):
    """sRGB as BT.2020 with HLG (18) or PQ (16), with white where BT.2408 puts it."""
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = (image / 255) ** 2.4 @ to_2020.T
    if transfer == 16:
        power = (light * 203 / 10000) ** 0.1593
        signal = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.84
    else:
        scene = light * 0.203 / (light * 0.203 @ [0.2627, 0.678, 0.0593] + 1e-6)[..., None] ** (1 / 6)
        curve = 0.17883 * np.log(np.maximum(12 * scene - 0.28467, 1e-6)) + 0.55991
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), curve)
    return (255 * signal).round().astype(np.uint8)
