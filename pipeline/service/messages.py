"""Between the protobuf types and the pipeline's own. The fields have the same names, so the schema drives it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message

from facesieve.pipeline import limits
from facesieve.pipeline.job import Event, Progress, Window
from facesieve.pipeline.media.naming import scheme_of
from facesieve.pipeline.options import Options
from facesieve.pipeline.verdict import ErrorCode, JobError, Status, Verdict
from facesieve.proto.v1 import facesieve_pb2 as pb

_EVENTS: dict[str, type[Event]] = {"progress": Progress, "window": Window, "verdict": Verdict}


def to_proto[M: Message](value: object, kind: type[M]) -> M:
    return kind(**_with_enum_numbers(msgspec.to_builtins(value, builtin_types=[bytes]), kind.DESCRIPTOR))


def _prefix(enum: Any) -> str:
    return str(enum.values[0].name).removesuffix("UNSPECIFIED")


def _with_enum_numbers(fields: dict[str, Any], schema: Any) -> dict[str, Any]:
    for name, value in fields.items():
        field = schema.fields_by_name[name]
        if field.enum_type is not None:
            fields[name] = field.enum_type.values_by_name[_prefix(field.enum_type) + value.upper()].number
        elif field.message_type is not None and not field.message_type.GetOptions().map_entry:
            for part in value if field.is_repeated else [value]:
                _with_enum_numbers(part, field.message_type)
    return fields


def to_plain(message: Message) -> dict[str, Any]:
    """A message as our JSON has it: zeros kept, names unchanged, enums in lower case."""
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.enum_type is not None:
            value = field.enum_type.values_by_number[value].name.removeprefix(_prefix(field.enum_type)).lower()
        elif isinstance(value, Mapping):
            value = dict(value)
        elif field.message_type is not None:
            value = [to_plain(part) for part in value] if field.is_repeated else to_plain(value)
        fields[field.name] = value
    return fields


def verdict_of(message: pb.Verdict) -> Verdict:
    return msgspec.convert(to_plain(message), Verdict)


def status_to_proto(status: Status) -> pb.Status.ValueType:
    return pb.Status.Value(f"STATUS_{status.name}")


def event_to_proto(event: Event) -> pb.Event:
    return to_proto({name: event for name, kind in _EVENTS.items() if isinstance(event, kind)}, pb.Event)


def event_of(message: pb.Event) -> Event:
    ((name, fields),) = to_plain(message).items()
    return msgspec.convert(fields, _EVENTS[name])


def osprey_action(verdict: Verdict) -> bytes:
    """Osprey wants a whole number for an id. Ours comes from the job's id, so a repeated job keeps it."""
    number = int.from_bytes(hashlib.sha256(verdict.id.encode()).digest()[:8]) >> 1
    action = {"action_id": number, "action_name": "facesieve_verdict", "data": verdict}
    return msgspec.json.encode({"send_time": verdict.analyzed_at, "data": action})


@dataclass(frozen=True)
class Request:
    id: str
    uri: str
    metadata: dict[str, str]
    options: Options


def request_of(job: pb.Job, defaults: Options) -> Request:
    """Raises `JobError` if the job is not valid."""
    if not job.uri.strip():
        raise JobError(ErrorCode.INVALID_JOB, "the job has no uri")
    limits.check(len(job.id.encode()), limits.ID_BYTES, "bytes in an id")
    limits.check(len(job.uri.encode()), limits.URI_BYTES, "bytes in a URI")
    limits.check_metadata(dict(job.metadata))
    try:
        options = replace(defaults, **to_plain(job.options))
    except ValueError as error:
        raise JobError(ErrorCode.INVALID_JOB, f"options: {error}") from None
    return Request(job.id, job.uri.strip(), dict(job.metadata), options)


def read_kafka_job(value: bytes | None, job: pb.Job) -> None:
    """Fill `job` from a message. If it is no job, raises `JobError` and leaves in `job` what could be read."""
    try:
        text = (value or b"").decode("utf-8-sig").strip()
        fields = json.loads(text) if text.startswith(("{", "[", '"')) else text
    except UnicodeError:
        raise JobError(ErrorCode.INVALID_JOB, "the message is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise JobError(ErrorCode.INVALID_JOB, f"the message is not valid JSON: {error}") from None
    if isinstance(fields, str) and (scheme_of(fields) or fields.startswith("/")) and "\n" not in fields:
        fields = {"uri": fields}
    if not isinstance(fields, dict):
        raise JobError(
            ErrorCode.INVALID_JOB,
            "the message is neither one URI nor a JSON object" if text else "the message is empty",
        )
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    # One field at a time and the id first, so that a bad job can still be answered. Other fields are ignored.
    for name, expected in _JOB_FIELDS.items():
        try:
            json_format.ParseDict({name: fields.get(name)}, job)
        except json_format.ParseError, SystemError:
            job.ClearField(name)  # type: ignore[arg-type]
            raise JobError(ErrorCode.INVALID_JOB, f"{name} must be {expected}") from None


_JOB_FIELDS = {
    "id": "a string",
    "metadata": "an object whose values are all strings",
    "uri": "a string",
    "options": "an object with no more than every (a whole number), faces (a string) and evidence (true or false)",
}
