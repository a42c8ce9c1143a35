"""One scene, saved in the many ways that people save video."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
from encoding import H264, as_hdr, cover_art, encode, sound
from PIL import Image

from facesieve.pipeline.sample_media import RATE, filmed, portrait

WIDTH, HEIGHT = 640, 360
SCENE = list(filmed(portrait(), 30, WIDTH, HEIGHT))
HEVC = {"crf": "12", "preset": "ultrafast", "x265-params": "log-level=none:pools=none"}
VPX = {"crf": "10", "b": "8M", "deadline": "realtime", "cpu-used": "8"}
FINE = {"qmin": "1", "qmax": "2"}


def saved(*arguments, images=SCENE, **settings):
    return lambda path: encode(path, images, *arguments, **settings)


def turned(degrees, mirrored=False):
    images = [np.rot90(image[:, ::-1] if mirrored else image, -degrees // 90) for image in SCENE]
    return saved(images=images, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored))


def setting(**values):
    return lambda stream: [setattr(stream.codec_context, name, value) for name, value in values.items()]


def hdr(transfer):
    def write(path):
        images, tags = [as_hdr(image, transfer) for image in SCENE], setting(color_trc=transfer, color_primaries=9)
        encode(path, images, "libx265", HEVC, pixels="yuv420p10le", matrix="BT2020", prepare=tags)

    return write


def interlaced(path):
    images = [image.copy() for image in SCENE]
    for image in images:
        image[1::2] = np.roll(image[1::2], 3, axis=1)
    encode(path, images, options={**H264, "flags": "+ildct+ilme", "x264-params": "tff=1"})


def size_changes(path):
    larger = [cv2.resize(image, (960, 540), interpolation=cv2.INTER_CUBIC) for image in SCENE[15:]]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE)
        for images, start in ((SCENE[:15], 0), (larger, 15)):
            part = encode(io.BytesIO(), images, format="mpegts", times=range(30 + start, 45 + start))
            with av.open(io.BytesIO(part.getvalue())) as source:
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.stream = stream
                    container.mux(packet)


def gif(path):
    first, *rest = map(Image.fromarray, SCENE[::3])
    first.save(path, save_all=True, append_images=rest, duration=100)


UNEVEN = [0, 1, 2, 3, 4, 5, 9, 10, 14, 18, 19, 20, 21, 22, 23, 27, 29]
VIDEOS = {
    **{f"h264.{suffix}": saved() for suffix in ("mov", "mkv", "avi", "ts", "3gp", "flv")},
    "hevc.mp4": saved("libx265", HEVC),
    "vp8.webm": saved("libvpx", VPX),
    "vp9.webm": saved("libvpx-vp9", VPX),
    "av1.mp4": saved("libsvtav1", {"crf": "10", "preset": "12"}),
    "mpeg4.avi": saved("mpeg4", FINE),
    "wmv2.wmv": saved("wmv2", FINE),
    "mjpeg.avi": saved("mjpeg", FINE, pixels="yuvj420p", full_range=True),
    "prores.mov": saved("prores", {}, pixels="yuv422p10le"),
    "moving.gif": gif,
    **{f"turned-{degrees}.mp4": turned(degrees) for degrees in (90, 180, 270)},
    "mirrored.mp4": turned(0, mirrored=True),
    "turned-and-mirrored.mp4": turned(90, mirrored=True),
    "wide-pixels.mp4": saved(
        images=[cv2.resize(image, (480, HEIGHT), interpolation=cv2.INTER_LANCZOS4) for image in SCENE],
        prepare=setting(sample_aspect_ratio=Fraction(4, 3)),
    ),
    "odd-size.webm": saved("libvpx-vp9", VPX, images=[image[:-1, :-1] for image in SCENE]),
    "interlaced.ts": interlaced,
    "full-range.mp4": saved(full_range=True),
    "bt709.mp4": saved(matrix="ITU709"),
    "ten-bit.mp4": saved(pixels="yuv420p10le"),
    "hlg.mov": hdr(18),
    "pq.mp4": hdr(16),
    "variable-rate.mp4": saved(images=[SCENE[index] for index in UNEVEN], times=UNEVEN),
    "late-start.mkv": saved(times=range(300, 330)),
    "edit-list.mp4": saved(images=[np.zeros_like(SCENE[0])] * 10 + SCENE, times=range(-10, 30)),
    "browser.webm": saved("libvpx", VPX, muxing={"live": "1"}),
    "fragmented.mp4": saved(muxing={"movflags": "frag_keyframe+empty_moov"}),
    "open-gop.mp4": saved(options={**H264, "x264-params": "open-gop=1:keyint=8:b-adapt=0"}),
    "size-changes.ts": size_changes,
    "cover-art.mp4": saved(before=cover_art),
    "sound-first.mp4": saved(before=sound),
    "two-frames.mp4": saved(images=SCENE[:2]),
}
