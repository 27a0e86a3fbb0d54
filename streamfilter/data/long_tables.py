"""Tables with a row for each value, turned into ones with a column for each sensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from streamfilter.data.entity_ids import meanings_of
from streamfilter.data.source import TIME_NAMES, Options, dates_of, located
from streamfilter.data.tables import EMPTY, HISTORY_COLUMNS, Table, in_memory
from streamfilter.durations import SECOND
from streamfilter.errors import UserError
from streamfilter.messages.decoding.inputs import Input

_NAME_COLUMNS = ("sensor", "_field", "field", "metric", "variable")
_INFLUX_OWN = {
    "",
    "result",
    "table",
    "_start",
    "_stop",
    "_time",
    "_value",
    "_field",
    "_measurement",
}


class Value(NamedTuple):
    time: float
    line: int
    entity: str
    name: str
    value: Any


def widened(
    table: Table, options: Options, sensors: Sequence[str], inputs: Sequence[Input]
) -> Table:
    """Any other table is returned as it is."""
    if all(table.find(name) for name in HISTORY_COLUMNS) and not options.entity:
        return _of_home_assistant(table, options, sensors, inputs)
    name, value = table.find(*_NAME_COLUMNS), table.find("value", "_value")
    if not (name and value) or any(table.find(sensor) in (name, value) for sensor in sensors):
        return table
    time = table.require(options.time) if options.time else table.find(*TIME_NAMES)
    if not time:
        raise UserError(
            f"has a row for each {name}, so it needs times; name their column with --time"
        )
    entity = (
        table.require(options.entity) if options.entity else table.find("entity") or _tag(table)
    )
    values = _values(table, options, time, entity, name, value)
    label = options.label and table.find(options.label)
    _check_one_series(table, values, {time, entity, name, value, label, "table"})
    if label:
        values += [
            v._replace(name=label) for v in _values(table, options, time, entity, name, label)
        ]
    return _wide(values, time, entity and (options.entity or "entity"), is_history=False)


def _check_one_series(table: Table, values: list[Value], used: set[str | None]) -> None:
    """Values that would overwrite each other may be of devices that another column tells apart."""
    places = [(v.time, v.entity, v.name) for v in values]
    if (count := len(set(places))) == len(places):
        return
    for column in (name for name in table.names if name and name not in used):
        cells = [str(cell) for chunk in table.chunks() for cell in chunk.column(column)]
        is_tag = 2 * len(set(cells)) <= len(cells)
        if is_tag and len(set(zip(places, cells, strict=True))) > count:
            raise UserError(
                f"has several values of one sensor at one time, which differ in {column!r}; "
                f"if that names the entity, add --entity {column}"
            )


def _tag(table: Table) -> str | None:
    """Of InfluxDB's export: the tag that tells its series apart."""
    tags = (
        [name for name in table.names if name not in _INFLUX_OWN] if "_field" in table.names else []
    )
    varied = [t for t in tags if len({cell for c in table.chunks() for cell in c.column(t)}) > 1]
    if len(varied) > 1:
        raise UserError(f"say which of {', '.join(varied)} names the entity, with --entity")
    return next(iter(varied or tags), None)


def _values(
    table: Table, options: Options, time: str, entity: str | None, name: str, value: str
) -> list[Value]:
    dates, found = dates_of(table, lambda chunk: chunk.column(time), options), list[Value]()
    for chunk in table.chunks():
        with located(chunk, time):
            stamps = dates.parse(chunk.column(time)).tolist()
        entities = map(_stripped, chunk.column(entity)) if entity else [""] * len(stamps)
        found += map(
            Value,
            stamps,
            chunk.lines,
            entities,
            (str(cell).strip() for cell in chunk.column(name)),
            chunk.column(value),
        )
    return found


def _stripped(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell


def _wide(values: Iterable[Value], time: str, entity: str | None, *, is_history: bool) -> Table:
    """In order of time. An entity's values with one time share a row, except in a history."""
    rows: dict[tuple[float, str, int], dict[str, Any]] = {}
    lines: dict[str, dict[int, int]] = defaultdict(dict)
    places: dict[tuple[float, str, int], int] = {}
    for each in sorted(values, key=lambda each: each[:2]):
        rows.setdefault(key := (each.time, each.entity, each.line * is_history), {})[each.name] = (
            each.value
        )
        lines[each.name][places.setdefault(key, len(places))] = each.line
    columns = {name: [row.get(name, EMPTY) for row in rows.values()] for name in lines}
    lines[entity or time] = {row: line for own in lines.values() for row, line in own.items()}
    columns[time] = [moment / SECOND for moment, *_ in rows]
    columns |= {entity: [owner for _, owner, _ in rows]} if entity else {}
    return in_memory(columns, is_history=is_history, lines=lines)


def _of_home_assistant(
    table: Table, options: Options, sensors: Sequence[str], inputs: Sequence[Input]
) -> Table:
    entity_id, state, changed = map(table.require, HISTORY_COLUMNS)
    values = [
        v._replace(value=v.value or "unknown")
        for v in _values(table, options, changed, None, entity_id, state)
    ]
    # Beside a thermostat's `current_temperature`, its `temperature` is only the target.
    targets = {name.removeprefix("current_") for name in table.names if name.startswith("current_")}
    for attribute in sorted(set(table.names) - {entity_id, state, changed} - targets):
        own = _values(table, options, changed, None, entity_id, attribute)
        values += [v._replace(name=f"{v.name}_{attribute}") for v in own if v.value != EMPTY]
    wanted = [*sensors, *filter(None, [options.label])]
    meanings = meanings_of({v.name for v in values}, wanted, inputs, is_open=not sensors)
    values = [
        v._replace(entity=meaning.room, name=meaning.sensor, value=meaning.read(v.value))
        for v in values
        if (meaning := meanings.get(v.name))
    ]
    return _wide(
        values, "time", "entity" if any(v.entity for v in values) else None, is_history=True
    )
