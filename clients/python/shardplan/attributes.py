"""An operator's attributes as a Graph holds them, for every frontend."""

from collections.abc import Mapping, Sequence

from shardplan.v1.graph_pb2 import Attribute

AttributeValue = bool | int | float | str | Sequence[int]


def attribute_messages(attributes: Mapping[str, AttributeValue]) -> list[Attribute]:
    """In the order of their names, so that equal graphs give equal bytes."""
    return [_attribute(name, attributes[name]) for name in sorted(attributes)]


def _attribute(name: str, value: AttributeValue) -> Attribute:
    match value:
        case bool():
            return Attribute(name=name, flag=value)
        case int():
            return Attribute(name=name, integer=value)
        case float():
            return Attribute(name=name, real=value)
        case str():
            return Attribute(name=name, text=value)
    return Attribute(name=name, integers=Attribute.Integers(values=value))
