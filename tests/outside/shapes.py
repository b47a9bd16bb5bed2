"""Compares a reply with botocore's model. boto3 itself passes over a member that it does not know."""

import json
from xml.etree import ElementTree

JSON_TYPES = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "long": int,
    "double": (int, float),
    "float": (int, float),
    "timestamp": (int, float),
    "structure": dict,
    "map": dict,
    "list": list,
}
# AWS sends this, although its model does not list it.
UNLISTED = {"MidTerminatingLifecycleAction"}


def strays(operation, response):
    """What the reply holds that the operation's model has no place for."""
    kind, shape = response.headers["content-type"], operation.output_shape
    if shape is None or "payload" in shape.serialization:
        return []
    if "json" in kind:
        return list(in_json(shape, json.loads(response.content), operation.name))
    root = ElementTree.fromstring(response.content)
    wrapper = shape.serialization.get("resultWrapper")
    content = root.find(wrapper) if wrapper else [child for child in root if child.tag != "requestId"]
    return list(in_xml(shape, content, operation.name))


def members(shape):
    return {member.serialization.get("name", name): member for name, member in shape.members.items()}


def in_json(shape, value, path):
    if shape is None or not isinstance(value, JSON_TYPES[shape.type_name]):
        yield f"{path} = {value!r}"
    elif shape.type_name == "structure":
        for name, member in value.items():
            yield from in_json(members(shape).get(name), member, f"{path}.{name}")
    elif shape.type_name == "list":
        for item in value:
            yield from in_json(shape.member, item, path)
    elif shape.type_name == "map":
        for item in value.values():
            yield from in_json(shape.value, item, path)
    elif shape.type_name == "string" and shape.enum and value not in shape.enum:
        yield f"{path} = {value!r}"


def in_xml(shape, element, path):
    if shape is None:
        yield path
    elif shape.type_name == "structure":
        for child in element:
            yield from in_xml(members(shape).get(child.tag), child, f"{path}.{child.tag}")
    elif shape.type_name == "list":
        for child in element:
            yield from in_xml(shape.member, child, path)
    elif len(element) or (shape.type_name == "string" and shape.enum and element.text not in {*shape.enum, *UNLISTED}):
        yield f"{path} = {element.text!r}"
