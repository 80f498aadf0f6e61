"""The fields that we read of XLA's XSpace message, declared so that no generated code is needed."""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Field name: (number, type). Text is declared as bytes, since a name need not be UTF-8.
# On the wire, a map is a list of entries.
_MESSAGES = {
    "Space": {
        "planes": (1, "repeated Plane"),
        "errors": (2, "repeated bytes"),
        "warnings": (3, "repeated bytes"),
        "hostnames": (4, "repeated bytes"),
    },
    "Plane": {
        "name": (2, "bytes"),
        "lines": (3, "repeated Line"),
        "event_metadata": (4, "repeated Entry"),
        "stat_metadata": (5, "repeated Entry"),
        "stats": (6, "repeated Stat"),
    },
    "Entry": {"key": (1, "int64"), "value": (2, "Metadata")},
    "Metadata": {"name": (2, "bytes")},
    "Line": {
        "id": (1, "int64"),
        "name": (2, "bytes"),
        "timestamp_ns": (3, "int64"),
        "events": (4, "repeated Event"),
    },
    "Event": {
        "metadata_id": (1, "int64"),
        "offset_ps": (2, "int64"),
        "duration_ps": (3, "int64"),
        "stats": (4, "repeated Stat"),
    },
    "Stat": {
        "metadata_id": (1, "int64"),
        "uint64_value": (3, "uint64"),
        "int64_value": (4, "int64"),
        "str_value": (5, "bytes"),
        "ref_value": (7, "uint64"),
    },
}


@functools.cache
def space_class() -> Any:
    field_kind = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="xspace.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.removeprefix("repeated ")
            field = message.field.add(name=name, number=number)
            field.label = (
                field_kind.LABEL_OPTIONAL if kind == declared else field_kind.LABEL_REPEATED
            )
            if kind in _MESSAGES:
                field.type, field.type_name = field_kind.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = field_kind.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Space"))
