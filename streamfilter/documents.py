"""YAML documents to typed structs, with errors that give the key and the fix."""

import math
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from streamfilter.errors import UserError, at, quoted, unknown

MAX_BYTES = 8 * 2**20
MAX_VALUES = 1_000_000
MAX_DEPTH = 32

T = TypeVar("T")


class Section(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A mapping with fixed keys."""


class _TextConstructor(SafeConstructor):
    """Leaves scalars as typed, so a state or password may be `007`, `1.10` or `true`."""

    _flattened = 0

    def flatten_mapping(self, node: Any) -> None:
        """Each level of `<<` can multiply the work, and that before the document exists."""
        super().flatten_mapping(node)
        self._flattened += len(node.value)
        if self._flattened > MAX_VALUES:
            raise _too_many_values()


for _tag in ("int", "float", "bool", "timestamp"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def load_yaml(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"is larger than the limit of {MAX_BYTES // 2**20} MB")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _TextConstructor
    yaml.max_depth = MAX_DEPTH
    try:
        document = yaml.load(content)
    except UserError:
        raise
    except MarkedYAMLError as error:
        raise UserError(f"line {error.problem_mark.line + 1}: {_explain(error)}") from None
    except (YAMLError, TypeError, ValueError, AssertionError, RecursionError):
        raise UserError("is not YAML text; save it as UTF-8") from None
    _check_size(document)
    return document


def _explain(error: MarkedYAMLError) -> str:
    # The parser quotes the text it stumbled on, which may be a password.
    if isinstance(error, DuplicateKeyError):
        return str(error.problem).partition(" with value")[0]
    if "for the tag" in str(error.problem):
        return (
            "tags such as !secret are not supported; use ${NAME}, or quote text that starts with !"
        )
    problem = re.sub(r"'[^'<]{3,}'|\".*\"", "'…'", str(error.problem).strip())
    return f"{problem}; indent with spaces, and quote text that holds any of {{ }} : # * !"


def _check_size(document: Any) -> None:
    """Aliases let a small file stand for a huge or endless document."""
    level, values = [document], 0
    for _ in range(MAX_DEPTH):
        nested = [item for item in level if isinstance(item, dict | list)]
        values += sum(map(len, nested))
        if values > MAX_VALUES:
            raise _too_many_values()
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise UserError(f"is nested deeper than the limit of {MAX_DEPTH}")


def _too_many_values() -> UserError:
    return UserError(f"holds more than the limit of {MAX_VALUES:,} values")


def path_beside(folder: Path, text: str) -> Path:
    """A path in a document that is kept in the folder."""
    if "\0" in text:
        raise UserError("a path cannot hold a NUL")
    return folder / os.path.expanduser(text)  # noqa: PTH111 (Path's own fails on an unknown user)


def expand_environment(value: Any) -> Any:
    """Replace each `${NAME}` in the document's values."""
    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lambda match: _environment(match[1]), value)
    if not isinstance(value, dict | list):
        return value
    for key in value if isinstance(value, dict) else range(len(value)):
        with at(key):
            value[key] = expand_environment(value[key])
    return value


def _environment(name: str) -> str:
    if name not in os.environ:
        raise UserError(f"the environment variable {name} is not set")
    return os.environ[name]


def convert(value: Any, kind: type[T]) -> T:
    """Like `msgspec.convert`, which names no mapping keys in its errors and suggests nothing."""
    return cast(T, _convert(value, kind))


def _convert(value: Any, kind: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if kind is Any:
        return value
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    if value is None and NoneType in options:
        return None
    shape = dict if isinstance(value, Mapping) else list if isinstance(value, list | tuple) else str
    fitting = [option for option in options if _shape(option) is shape and option is not NoneType]
    if not fitting and shape is str and value is not None and list in map(_shape, options):
        return _convert([value], kind)
    if not fitting or value is None:
        wanted = dict.fromkeys(_SHAPES[_shape(o)] for o in options if o is not NoneType)
        found = "nothing" if value is None else _SHAPES[shape]
        raise UserError(f"expected {' or '.join(wanted)}, found {found}")
    if shape is str:
        return _scalar(value, str if str in fitting else fitting[0])
    for key in value if shape is dict else ():
        if value[key] is None and ":" in str(key):  # what follows the colon may be a password
            raise UserError("needs a space after its colon", str(key).partition(":")[0])
        if value[key] is None and str(key).isdigit() and "password" not in value:
            raise UserError("has a number with a decimal comma; write 0.5, not 0,5")
    if get_origin(fitting[0]) is None:
        return _section({_key(_text(key)): item for key, item in value.items()}, fitting)
    items = {}
    for key, item in value.items() if shape is dict else enumerate(value):
        with at(key):
            items[_text(key)] = _convert(item, get_args(fitting[0])[-1])
    return items if shape is dict else list(items.values())


_SHAPES: dict[type, str] = {dict: "a mapping (key: value)", list: "a list", str: "a single value"}


@cache
def _shape(kind: Any) -> type:
    if isinstance(kind, type) and issubclass(kind, Section):
        return dict
    origin: type | None = get_origin(kind)
    return origin if origin is dict or origin is list else str


def _section(mapping: dict[str, Any], kinds: list[type[Section]]) -> Section:
    kind = kinds[0]
    if len(kinds) > 1:
        tagged = {str(kind.__struct_config__.tag): kind for kind in kinds}
        if "type" not in mapping:
            raise UserError(f"needs a `type`: one of {', '.join(tagged)}")
        with at("type"):
            kind = tagged[_choice(mapping.pop("type"), list(tagged))]
    fields = _fields(kind)
    values = {}
    for key, item in mapping.items():
        if "password" in fields and key not in fields and item is None:
            raise UserError("has a stray word; put a password that has a comma in quotes")
        with at(key):
            if key not in fields:
                raise unknown("key", key, fields)
            values[fields[key].name] = _convert(item, fields[key].type)
    for name, field in fields.items():
        if field.required and field.name not in values:
            raise UserError(f"needs the key `{name}`")
    return kind(**values)


@cache
def _fields(kind: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _scalar(value: Any, kind: Any) -> Any:
    text = _text(value)
    if kind is str:
        return text
    if kind is bool:
        return _choice(text, ["true", "yes", "on", "false", "no", "off"]) in ("true", "yes", "on")
    if get_origin(kind) is Literal:
        choices = {_text(choice): choice for choice in get_args(kind)}
        return choices[_choice(text, list(choices))]
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        number = math.nan
    if not abs(number) <= 1e100:
        raise UserError(f"{quoted(text)} is not a number; write it like 0.25 or 25%")
    if kind is int and not number.is_integer():
        raise UserError(f"{text} is not a whole number")
    return kind(number)


def _choice(value: Any, choices: list[str]) -> str:
    word = _key(_text(value))
    if word not in choices:
        raise unknown("value", word, choices)
    return word


def _text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return msgspec.json.encode(value).decode()
    return str(value)


def _key(text: str) -> str:
    return re.sub(r"[ -]", "_", text.strip().lower())
