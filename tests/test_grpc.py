import json
import subprocess
import threading
from pathlib import Path

import grpc
import pytest
import trustme
import urllib3
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families
from web import eventually, facesieve, program

from benchmarks.instance import Instance
from facesieve.pipeline import Live, Progress, Upload, Window
from facesieve.pipeline.client import Client
from facesieve.pipeline.service import feed
from facesieve.proto.v1 import facesieve_pb2 as pb

TOKEN = "opensesame"


@pytest.fixture(scope="module")
def service(media):
    arguments = ("--model", "icaps-dino", "--workers", 1, "--allow-path", media, "--metrics", "127.0.0.1:0")
    with Instance(*arguments, environment={"FACESIEVE_TOKEN": TOKEN}) as instance:
        yield instance
    assert instance.process.returncode == 0
    assert TOKEN not in "".join(instance.log) and all(json.loads(line)["message"] for line in instance.log)


@pytest.fixture
def client(service):
    with Client(service.grpc, TOKEN) as client:
        yield client


def metric(service, name, **labels):
    text = urllib3.request(
        "GET", f"http://{service.metrics}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}
    ).data
    samples = [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def code_of(call):
    with pytest.raises(grpc.RpcError) as failure:
        call()
    return failure.value.code().name


def test_a_uri_and_an_upload_get_pythons_verdict(client, analyzer, media):
    expected = analyzer.analyze(media / "clip.mp4")
    for source in ((media / "clip.mp4").as_uri(), media / "clip.mp4"):
        verdict = client.analyze(source, id="a1", metadata={"queue": "7"})
        assert (verdict.id, verdict.metadata, verdict.tracks) == ("a1", {"queue": "7"}, expected.tracks)


def test_progress_and_windows_come_first(client, media):
    *events, verdict = client.events((media / "long.mp4").as_uri(), every=30)
    assert {type(event) for event in events} == {Progress, Window}
    assert (verdict.model.every, verdict.frames_analyzed) == (30, 30)


def test_a_live_stream_in_chunks(client):
    from test_live import check, stream

    check(list(client.events(Live(Upload([stream("mpegts").getvalue()])))))


def test_many_jobs_over_one_call(client, media):
    jobs = [{"id": f"{n}", "uri": (media / "empty-scene.mp4").as_uri()} for n in range(40)] + [{"id": "bad"}]
    statuses = {verdict.id: verdict.status for verdict in client.analyze_many(jobs)}
    assert statuses == {**{f"{n}": "no_face" for n in range(40)}, "bad": "error"}


def test_a_bad_job_is_refused_or_answered(client, media, tmp_path):
    assert code_of(lambda: client.analyze((media / "clip.mp4").as_uri(), faces="some")) == "INVALID_ARGUMENT"
    assert client.analyze((tmp_path / "a.mp4").as_uri()).error.code == "forbidden"


def test_a_deadline_stops_the_work(client, service, media):
    before = metric(service, "facesieve_analyzed_frames_total")
    assert code_of(lambda: client.analyze((media / "long.mp4").as_uri(), every=1, timeout=0.3)) == "DEADLINE_EXCEEDED"
    eventually(lambda: metric(service, "facesieve_jobs_in_hand") + metric(service, "facesieve_queued_spans") == 0)
    assert metric(service, "facesieve_analyzed_frames_total") - before < 450


def test_a_full_service_says_so(client, service, media):
    release = threading.Event()
    slow = [Upload(b"" for _ in iter(release.wait, True)) for _ in range(16)]
    threads = [threading.Thread(target=client.analyze, args=(upload,)) for upload in slow]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: metric(service, "facesieve_jobs_in_hand") == 16)
        assert code_of(lambda: client.analyze(media / "clip.mp4")) == "RESOURCE_EXHAUSTED"
    finally:
        release.set()
    for thread in threads:
        thread.join()
    assert client.analyze(media / "clip.mp4").tracks


def test_a_watch_filters_and_resumes(client, media):
    watch = client.watch(["no_face"])
    for id, name in (("1", "empty-scene.mp4"), ("2", "text.mp4"), ("3", "empty-scene.mp4")):
        client.analyze(media / name, id=id)
    first = next(watch)
    assert [first.verdict.id, next(watch).verdict.id] == ["1", "3"]
    assert next(client.watch(cursor=first.cursor)).verdict.id == "2"
    assert next(client.watch(cursor="earlier:5")).restarted


def test_a_slow_watcher_is_told_what_it_missed(monkeypatch):
    monkeypatch.setattr(feed, "KEPT_VERDICTS", 3)
    verdicts = feed.Feed()
    watch = verdicts.follow("", threading.Event())
    for number in range(10):
        verdicts.add(pb.Verdict(id=str(number)))
    assert (next(watch).missed, next(watch).verdict.id) == (7, "7")


def test_only_probes_pass_without_the_token(service, media):
    for token in (None, "wrong"):
        with Client(service.grpc, token) as client:
            assert code_of(lambda: client.analyze(media / "clip.mp4")) == "UNAUTHENTICATED"
    with grpc.insecure_channel(service.grpc) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    answers = [
        urllib3.request("GET", f"http://{service.metrics}/{page}").status for page in ("ready", "live", "metrics")
    ]
    assert answers == [200, 200, 401]


def test_metrics_count_the_work(client, service, media):
    names = [("jobs", {"status": "no_face"}), ("source_frames", {}), ("stage_seconds", {"stage": "detect"})]
    before = [metric(service, f"facesieve_{name}_total", **labels) for name, labels in names]
    client.analyze(media / "empty-scene.mp4")
    jobs, frames, seconds = (metric(service, f"facesieve_{name}_total", **labels) for name, labels in names)
    assert (jobs, frames) == (before[0] + 1, before[1] + 30) and seconds > before[2]


def test_submit(service, media):
    sources = [media / "clip.mp4", (media / "empty-scene.mp4").as_uri(), media / "missing.mp4"]
    done = facesieve("submit", "--server", service.grpc, "--json", *sources, FACESIEVE_TOKEN=TOKEN)
    verdicts = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(len(verdict["tracks"]), "error" in verdict) for verdict in verdicts] == [(1, False), (0, False), (0, True)]
    assert done.returncode == 1


def test_grpcurl(service, media):
    job = json.dumps({"job": {"uri": (media / "empty-scene.mp4").as_uri()}})
    call = ["-H", f"authorization: Bearer {TOKEN}", "-d", job, service.grpc, "facesieve.v1.FacesieveService/Analyze"]
    assert b"STATUS_NO_FACE" in subprocess.check_output([program("grpcurl"), "-plaintext", *call])


def test_buf_lint():
    done = subprocess.run([program("buf"), "lint"], cwd=Path(__file__).parents[1], capture_output=True)
    assert done.returncode == 0, done


def test_listening_beyond_loopback_needs_a_secret():
    done = facesieve("serve", "--grpc", "0.0.0.0:0")
    assert done.returncode == 2 and "FACESIEVE_TOKEN" in done.stderr


def test_mutual_tls(media, tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    files = {"cert": "server.pem", "key": "server.pem", "client-ca": "ca.pem"}

    def analyze(issuer):
        own = issuer.issue_cert("caller")
        pems = (authority.cert_pem, own.private_key_pem, own.cert_chain_pems[0])
        with Client(service.grpc, credentials=grpc.ssl_channel_credentials(*(pem.bytes() for pem in pems))) as client:
            return client.analyze(media / "clip.mp4")

    with Instance("--model=icaps", "--workers=1", *(f"--tls-{k}={tmp_path / v}" for k, v in files.items())) as service:
        assert analyze(authority).tracks
        assert code_of(lambda: analyze(stranger)) == "UNAVAILABLE"
