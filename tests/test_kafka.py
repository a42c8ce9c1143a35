"""Against a broker that the tests start, and against the cluster that FACESIEVE_TEST_KAFKA names, if it names one."""

import json
import os
import subprocess
import uuid

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from secure_front import SecureFront
from web import eventually, facesieve, free_port

from benchmarks import faults
from benchmarks.broker import Cluster, MockCluster
from benchmarks.instance import FACESIEVE, Instance
from facesieve.pipeline.service.kafka_settings import DEAD_LETTERS, VERDICTS, parse_options
from facesieve.pipeline.service.ledger import Ledger
from facesieve.pipeline.service.messages import read_kafka_job
from facesieve.pipeline.verdict import JobError
from facesieve.proto.v1 import facesieve_pb2 as pb

REAL = os.environ.get("FACESIEVE_TEST_KAFKA")


@pytest.fixture
def mock():
    with MockCluster() as cluster:
        yield cluster


def serve(cluster, media, *arguments, group="facesieve", **settings):
    plain = ("--allow-path", media, "--model", "icaps", "--workers", 1)
    return Instance(*cluster.serve_arguments(group), *plain, *arguments, **settings)


@pytest.mark.parametrize("servers", [None, *filter(None, [REAL])])
def test_the_main_job(servers, mock, media):
    cluster, group = Cluster(servers) if servers else mock, uuid.uuid4().hex
    with serve(cluster, media, "--start-from=latest", group=group) as service:
        eventually(lambda: any("reading partitions" in line for line in service.log))
        verdicts, letters = cluster.reader(VERDICTS), cluster.reader(DEAD_LETTERS)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*FACESIEVE, "watch", "--json", "--server", service.grpc], **pipes) as watch:
            try:
                assert b"Watching" in watch.stderr.readline()
                job = {
                    "id": "a1",
                    "uri": (media / "clip.mp4").as_uri(),
                    "metadata": {"用户": "7"},
                    "options": {"every": 10},
                }
                bad = [b"\xff", {"id": "b1", "metadata": {"a": "b"}}, "https://anna:hunter2@ and\nmore"]
                cluster.send(*bad, job, (media / "empty-scene.mp4").as_uri(), partition=0)
                answers = {verdict["id"]: verdict for verdict in verdicts.take(3)}
                watched = [json.loads(watch.stdout.readline()) for _ in range(3)]
            finally:
                watch.kill()
        assert {verdict["id"]: verdict for verdict in watched} == answers
        assert {key.decode() for key in verdicts.keys} == answers.keys()
        good, refused = answers.pop("a1"), answers.pop("b1")
        assert (good["metadata"], good["frames_analyzed"], len(good["tracks"])) == ({"用户": "7"}, 3, 1)
        assert (refused["error"]["code"], refused["metadata"]) == ("invalid_job", {"a": "b"})
        dead = sorted(letters.take(3), key=lambda letter: letter["offset"])
        assert [("UTF-8" in dead[0]["reason"]), ("no uri" in dead[1]["reason"])] == [True, True]
        assert [(id, verdict["status"]) for id, verdict in answers.items()] == [
            (f"facesieve.jobs-0-{dead[0]['offset'] + 4}", "no_face")
        ]
        facesieve("submit", "--server", service.grpc, media / "clip.mp4")
        assert verdicts.take(1)[0]["tracks"]
        assert "hunter2" not in json.dumps(dead) + "".join(service.log)


def test_short_jobs_pass_a_long_one_whose_offset_stays_open_until_sigterm_drains_it(mock, media):
    verdicts, short = mock.reader(VERDICTS), {"id": "short", "uri": (media / "clip.mp4").as_uri()}
    mock.send({"id": "long", "uri": (media / "long.mp4").as_uri(), "options": {"every": 2}}, short, partition=0)
    with serve(mock, media) as service:
        assert verdicts.take(1)[0]["id"] == "short"
        assert mock.uncommitted() == 2
        assert service.stop() == 0
    assert (verdicts.take(1)[0]["frames_analyzed"], mock.uncommitted()) == (450, 0)


def test_no_job_is_lost_to_faults():
    figures = faults.run(100, ("worker", "instance", "broker"), "icaps", long_seconds=120)
    assert not faults.lost(figures)


def test_tls_sasl_and_ospreys_envelope(mock, media, tmp_path):
    mock.create("osprey.actions_input")
    mock.send({"id": "a1", "uri": (media / "clip.mp4").as_uri()})
    actions, authority = mock.reader("osprey.actions_input"), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    security = ("security_protocol=SASL_SSL", "sasl_mechanism=PLAIN", "sasl_plain_username=anna")
    arguments = [f"--kafka-option={option}" for option in (*security, f"ssl_cafile={tmp_path / 'ca.pem'}")]
    with SecureFront(mock.servers, authority, b"\0anna\0hunter2") as front:
        mock.advertise("127.0.0.1", front.port)
        arguments += [f"--kafka=127.0.0.1:{front.port}", "--osprey=osprey.actions_input"]
        with serve(mock, media, *arguments, environment={"FACESIEVE_KAFKA_PASSWORD": "hunter2"}) as service:
            eventually(lambda: any('"job": "a1"' in line for line in service.log))
        assert front.admitted >= 2 and "hunter2" not in "".join(service.log)
    mock.advertise("127.0.0.1", int(mock.servers.rpartition(":")[2]))
    (action,) = actions.take(1)
    assert (action["data"]["action_name"], action["data"]["data"]["id"]) == ("facesieve_verdict", "a1")
    assert isinstance(action["data"]["action_id"], int) and action["send_time"]


def test_a_topic_that_cannot_be_had_is_named(mock):
    mock.refuse(DEAD_LETTERS, 29)  # TOPIC_AUTHORIZATION_FAILED
    done = facesieve("serve", "--grpc=127.0.0.1:0", "--model=icaps", "--workers=1", *mock.serve_arguments())
    assert done.returncode == 2 and DEAD_LETTERS in done.stderr.splitlines()[-1]


def test_a_broker_that_is_not_there_is_named():
    arguments = ["--kafka", f"127.0.0.1:{free_port()}", "--kafka-option=bootstrap_timeout_ms=1000"]
    done = facesieve("serve", "--grpc=127.0.0.1:0", "--model=icaps", "--workers=1", *arguments)
    assert done.returncode == 2 and f"Kafka at {arguments[1]}" in done.stderr


@given(st.permutations(range(8)))
def test_an_offset_is_committed_only_after_all_before_it(order):
    ledger = Ledger()
    for offset in range(8):
        ledger.take(offset, None)
    for count, offset in enumerate(order, 1):
        ledger.answered(offset)
        assert ledger.committable == min(order[count:], default=8)


@pytest.mark.parametrize(
    "message",
    [b"file:///a.mp4", b" file:///a.mp4\r\n", b'"file:///a.mp4"', b'\xef\xbb\xbf{"uri": "file:///a.mp4", "id": null}'],
)
def test_a_job_as_people_type_it(message):
    read_kafka_job(message, job := pb.Job())
    assert job == pb.Job(uri="file:///a.mp4")


anything = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["every", "faces", "evidence", "a"]), inner),
)


@given(st.dictionaries(st.sampled_from(["id", "uri", "metadata", "options"]), anything))
def test_any_json_is_a_job_or_is_refused_as_none(fields):
    try:
        read_kafka_job(json.dumps(fields).encode(), job := pb.Job())
    except JobError as failure:
        assert failure.error.code == "invalid_job"
    else:
        assert job.uri == (fields.get("uri") or "")


def test_kafka_options():
    pairs = ["api_version=2.3", "session.timeout.ms=10000", "ssl_check_hostname=false"]
    assert parse_options(pairs) == {"api_version": (2, 3), "session_timeout_ms": 10000, "ssl_check_hostname": False}
    for pair in ("enable_auto_commit=true", "no_such=1", "session_timeout_ms=soon"):
        with pytest.raises(ValueError, match=pair.partition("=")[0]):
            parse_options([pair])
