"""Downloads, and what a service refuses to read. Addresses other than loopback are only ever looked up, in a stub."""

import os
import socket
import ssl

import boto3
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from web import Web, free_port, program, running

from facesieve.pipeline import Access, Analyzer, limits
from facesieve.pipeline.media import s3, sources
from facesieve.pipeline.media.access import addresses
from facesieve.pipeline.media.download import download
from facesieve.pipeline.media.naming import public_name
from facesieve.pipeline.media.spool import SpoolFile
from facesieve.pipeline.verdict import JobError


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(sources, "RETRY_DELAYS_SECONDS", (0.01, 0.01))


@pytest.fixture
def clip(media):
    return (media / "clip.mp4").read_bytes()


def test_a_url_is_fetched_and_its_secrets_are_dropped(analyzer, web, clip):
    web.pages = {"/old": [(302, {"Location": "/new"}, b"")], "/new": clip}
    verdict = analyzer.analyze(f"http://anna:hunter2@{web.host}/old?signature=s3cret")
    assert verdict.tracks and verdict.source == f"{web.url}/old"
    assert web.asked[0][0] == "/old?signature=s3cret" and web.asked[0][1]["Authorization"]
    assert SpoolFile.total_bytes == 0


def test_credentials_do_not_follow_a_redirect_to_another_host(analyzer, web, clip):
    with Web() as other:
        web.pages, other.pages = {"/a": [(302, {"Location": f"{other.url}/b"}, b"")]}, {"/b": clip}
        assert analyzer.analyze(f"http://anna:hunter2@{web.host}/a").tracks
        assert "Authorization" not in other.asked[0][1]


def test_a_passing_failure_is_tried_again(analyzer, web, clip):
    web.pages["/a"] = [(503, {}, b""), (200, {"Content-Length": len(clip)}, clip[:999]), (200, {}, clip)]
    assert analyzer.analyze(f"{web.url}/a").complete


@pytest.mark.parametrize(
    ("answer", "code", "retryable", "tries"),
    [
        ((503, {}, b""), "download_failed", True, 3),
        ((403, {}, b""), "download_failed", False, 1),
        ((404, {}, b""), "not_found", False, 1),
        ((302, {"Location": "/a"}, b""), "download_failed", False, 11),
        ((200, {"Content-Length": limits.SOURCE_BYTES + 1}, b""), "limit_exceeded", False, 1),
    ],
)
def test_a_lasting_failure_is_named(answer, code, retryable, tries, analyzer, web):
    web.pages["/a"] = [answer]
    verdict = analyzer.analyze(f"{web.url}/a?token=s3cret")
    assert (verdict.error.code, verdict.error.retryable, len(web.asked)) == (code, retryable, tries)
    assert "s3cret" not in verdict.to_json()


def test_https_checks_the_certificate(analyzer, clip, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    with Web(context) as web:
        web.pages["/a"], url = clip, f"https://localhost:{web.server_port}/a"
        assert "TLS" in analyzer.analyze(url).error.message
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert analyzer.analyze(url).tracks
        assert "TLS" in analyzer.analyze(f"{web.url}/a").error.message  # the certificate is not for this name


def test_a_service_reads_only_what_it_is_allowed(media, web, clip, tmp_path):
    allowed = tmp_path / "allowed"
    allowed.mkdir()
    (allowed / "clip.mp4").write_bytes(clip)
    (tmp_path / "allowed-not.mp4").write_bytes(clip)
    (allowed / "link.mp4").symlink_to(media / "clip.mp4")
    (allowed / "list.ffconcat").write_text("ffconcat version 1.0\nfile link.mp4\n")
    with Web() as other, Analyzer("icaps", workers=1, access=Access((allowed,), (web.host,))) as closed:
        (allowed / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{other.url}/a.ts\n")
        web.pages = {"/a": clip, "/away": [(302, {"Location": f"{other.url}/a"}, b"")]}
        assert closed.analyze(allowed / "clip.mp4").tracks and closed.analyze(f"{web.url}/a").tracks
        paths = [allowed / "link.mp4", f"{allowed}/../allowed-not.mp4", (tmp_path / "missing").as_uri()]
        for source in [*paths, f"{other.url}/a", f"{web.url}/away", "s3://bucket/a"]:
            assert closed.analyze(source).error.code == "forbidden", source
        for name in ("list.ffconcat", "list.m3u8"):
            assert closed.analyze(allowed / name).error.code == "unreadable"
        assert not other.asked


def resolving_to(monkeypatch, *answers):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (answer, 80)) for answer in answers])


@pytest.mark.parametrize(
    "address",
    ["10.1.2.3", "169.254.1.1", "100.64.0.1", "0.0.0.0", "::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"],
)
def test_a_name_that_leads_to_a_private_address_is_refused(address, monkeypatch):
    resolving_to(monkeypatch, "93.184.216.34")
    assert addresses("media.example", 80, Access()) == ["93.184.216.34"]
    resolving_to(monkeypatch, "93.184.216.34", address)
    with pytest.raises(JobError, match="--allow-host"):
        addresses("media.example", 80, Access())


def test_the_address_that_was_checked_is_the_one_connected_to(web, monkeypatch):
    looked_up, resolve = [], socket.getaddrinfo

    def stub(host, *arguments, **settings):
        looked_up.append(host)
        return resolve("127.0.0.1", *arguments, **settings)

    monkeypatch.setattr(socket, "getaddrinfo", stub)
    web.pages["/a"] = b"content"
    assert list(download(f"http://media.example:{web.server_port}/a", Access(hosts=("media.example",)))) == [b"content"]
    assert looked_up.count("media.example") == 1


@given(st.sampled_from(["https", "rtsp", "HTTP"]), st.text("abc:%!$", max_size=6), st.text(max_size=9))
def test_no_name_shows_credentials_or_a_query(scheme, password, query):
    assert public_name(f"{scheme}://anna:{password}@media.example/a.mp4?{query}") == f"{scheme}://media.example/a.mp4"


def test_s3_against_minio(analyzer, clip, tmp_path, monkeypatch):
    port = free_port()
    command = [program("minio"), "server", tmp_path, "--address", f"127.0.0.1:{port}"]
    minio = {
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": "password",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    aws = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "tester", "SECRET_ACCESS_KEY": "password"}
    for name, value in {**aws, "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3._client.cache_clear()
    with running(command, port, env={**os.environ, **minio}):
        client = boto3.client("s3")
        client.create_bucket(Bucket="uploads")
        client.put_object(Bucket="uploads", Key="a b/100%#1.mp4", Body=clip)
        assert analyzer.analyze("s3://uploads/a b/100%#1.mp4").tracks
        assert analyzer.analyze("s3://uploads/missing.mp4").error.code == "not_found"
