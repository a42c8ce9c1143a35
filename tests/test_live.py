import io
import socket
import threading
import time

import av
import pytest
from encoding import encode
from web import Web, free_port, program, running

from facesieve.pipeline import Access, Analyzer, Live, Upload, Window
from facesieve.pipeline.sample_media import filmed, portrait

OPTIONS = {"g": "30", "preset": "veryfast"}
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


def stream(format, target=None, options=OPTIONS, **settings):
    return encode(target or io.BytesIO(), filmed(portrait(), 390, 320, 180), options=options, format=format, **settings)


def check(events, frames=390):
    *_, verdict = events
    assert (verdict.error, verdict.complete, verdict.frames_total, len(verdict.tracks)) == (None, True, frames, 1)
    assert verdict.duration_seconds == pytest.approx(frames / 30, abs=0.1)
    assert [round(event.start_seconds) for event in events if isinstance(event, Window)] == [0, 4, 8, 12]


@pytest.mark.parametrize(("format", "muxing"), [("mpegts", None), ("mp4", FRAGMENTED)])
def test_windows_come_before_the_stream_ends(format, muxing, analyzer):
    content, first_window = stream(format, muxing=muxing).getvalue(), threading.Event()

    def chunks():
        yield content[: len(content) * 3 // 4]
        assert first_window.wait(60)
        yield content[len(content) * 3 // 4 :]

    events = []
    for event in analyzer.submit(Live(Upload(chunks()))):
        events.append(event)
        first_window.set()
    check(events)


def test_a_stream_that_breaks_off_is_incomplete(analyzer):
    def chunks():
        yield stream("mpegts").getvalue()
        raise ConnectionResetError

    verdict = analyzer.analyze(Live(Upload(chunks())))
    assert verdict.tracks and not verdict.complete


def test_a_stream_that_is_no_video_is_an_error(analyzer):
    assert analyzer.analyze(Live(Upload([b"text " * 1000]))).error.code == "unreadable"


@pytest.mark.parametrize("kind", ["mpegts", "fmp4"])
def test_hls(kind, analyzer, web, tmp_path):
    stream("hls", str(tmp_path / "best.m3u8"), muxing={"hls_list_size": "0", "hls_segment_type": kind})
    web.pages = {f"/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    choices = "#EXT-X-STREAM-INF:BANDWIDTH=1\nworst.m3u8\n#EXT-X-STREAM-INF:BANDWIDTH=9\nbest.m3u8\n"
    web.pages["/all.m3u8"] = f"#EXTM3U\n{choices}".encode()
    check(list(analyzer.submit(Live(f"{web.url}/all.m3u8"))))


def test_a_playlist_cannot_lead_past_the_rules(web, media):
    with Web() as other, Analyzer("icaps", workers=1, access=Access(hosts=(web.host,))) as closed:
        for segment, code in ((f"{other.url}/a.ts", "forbidden"), ((media / "clip.mp4").as_uri(), "download_failed")):
            web.pages["/a.m3u8"] = f"#EXTM3U\n#EXTINF:1,\n{segment}\n#EXT-X-ENDLIST\n".encode()
            assert closed.analyze(Live(f"{web.url}/a.m3u8")).error.code == code
        assert closed.analyze(Live(f"rtsp://{other.host}/camera")).error.code == "forbidden"
        assert not other.asked


def test_an_rtsp_redirect_is_not_followed(analyzer, web):
    def redirect(listener):
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: rtsp://{web.host}/\r\n\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=redirect, args=(listener,)).start()
        assert analyzer.analyze(Live(f"rtsp://127.0.0.1:{listener.getsockname()[1]}/a")).error.code == "forbidden"


def test_rtsp_against_mediamtx(analyzer, tmp_path):
    port = free_port()
    off = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    (tmp_path / "m.yml").write_text(f"{off}rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\npaths:\n  camera:\n")
    url, recording = f"rtsp://127.0.0.1:{port}/camera", stream("mp4", tmp_path / "a.mp4")
    with (
        running([program("mediamtx"), tmp_path / "m.yml"], port, cwd=tmp_path),
        av.open(recording) as source,
        av.open(url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as camera,
    ):
        sent, job = camera.add_stream_from_template(source.streams.video[0]), None
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = sent
            camera.mux(packet)
            job = job or analyzer.submit(Live(url))
            time.sleep(1 / 45)
    *windows, verdict = job
    assert len(windows) >= 2 and all(window.verdict.tracks for window in windows)
    assert len(verdict.tracks) == 1 and verdict.frames_total > 200
