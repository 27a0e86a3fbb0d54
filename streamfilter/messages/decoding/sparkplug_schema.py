"""The parts of Sparkplug B's protobuf schema that are read."""

from functools import cache
from typing import Any

# Each field's number and type. A metric has one of the values.
_METRIC = {
    "name": (1, "STRING"),
    "alias": (2, "UINT64"),
    "timestamp": (3, "UINT64"),
    "datatype": (4, "UINT32"),
    "is_historical": (5, "BOOL"),
    "is_null": (7, "BOOL"),
}
_VALUES = {
    "int_value": (10, "UINT32"),
    "long_value": (11, "UINT64"),
    "float_value": (12, "FLOAT"),
    "double_value": (13, "DOUBLE"),
    "boolean_value": (14, "BOOL"),
    "string_value": (15, "STRING"),
}
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
BOOLEAN = 11


@cache
def payload_type() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto")
    metric, payload = file.message_type.add(name="Metric"), file.message_type.add(name="Payload")
    metric.oneof_decl.add(name="value")
    for name, (number, kind) in (_METRIC | _VALUES).items():
        added = metric.field.add(name=name, number=number, type=getattr(field, f"TYPE_{kind}"))
        if name in _VALUES:
            added.oneof_index = 0
    payload.field.add(name="timestamp", number=1, type=field.TYPE_UINT64)
    payload.field.add(name="metrics", number=2, type_name="Metric", label=field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))
