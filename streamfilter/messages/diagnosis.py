"""What has become of the messages for each input, for whoever wonders why nothing arrives."""

import re
from typing import Any

import numpy as np

from streamfilter.engine.runs import HEAD
from streamfilter.messages.decoding.reader import Reader
from streamfilter.messages.filter import Filter

SAMPLED_ENTITIES = 1000


def inputs_of(active: Filter, readers: list[Reader]) -> list[dict[str, Any]]:
    by_input: dict[int, list[Reader]] = {}
    for reader in readers:
        by_input.setdefault(id(reader.input), []).append(reader)
    latest = active.engine.entities.used("cells")["latest"][:SAMPLED_ENTITIES, HEAD]
    is_silent, channels = np.isnan(latest).all(axis=0), active.plan.model.channels
    found = []
    for source in active.plan.inputs:
        own = by_input.get(id(source), [])
        matched, ignored = sum(r.matched for r in own), sum(r.ignored for r in own)
        paths = {name: ".".join(path) for name, path in source.paths.items()}
        silent = [n for n in paths if is_silent[channels[n].column] and not source.is_availability]
        sample = next((reader.last_ignored for reader in own if reader.ignored), None)
        found.append(
            {
                "topic": source.pattern.text,
                "subscription": None if source.upstream else source.heard.subscription,
                "matched": matched,
                "ignored": ignored,
                "looks_for": paths,
                "never_heard": silent if matched > ignored else [],
                "last_ignored": sample
                and {"topic": sample[0][:200], "payload": _without_texts(sample[1])},
                "where": {".".join(path): sorted(values) for path, values in source.where.items()},
                "is_availability": source.is_availability,
            }
        )
    return found


def _without_texts(payload: bytes) -> str:
    """Its keys and numbers. A message that is not for us may hold a secret."""
    strings = r'"(?:[^"\\]|\\.)*"?(\s*:)?'
    return re.sub(strings, lambda m: m[0] if m[1] else '"…"', payload.decode(errors="replace"))


def trouble_with(seen: dict[str, Any]) -> str | None:
    """Of one of those, in words."""
    if not seen["matched"]:
        is_expected = seen["subscription"] and not seen["is_availability"]
        return f"nothing has arrived on {seen['subscription']}" if is_expected else None
    if seen["ignored"] == seen["matched"]:
        wanted = ", ".join(f"`{path}`" for path in seen["looks_for"].values() if path) or "a value"
        where = "".join(f" where `{key}` is {' or '.join(v)}" for key, v in seen["where"].items())
        sample = seen["last_ignored"]
        last = f"the last on {sample['topic']!r} was {sample['payload']!r}"
        return f"no message has had {wanted}{where}; {last}"
    paths = [f"`{seen['looks_for'][name] or name}`" for name in seen["never_heard"]]
    return f"no message has had a value for {', '.join(paths)}" if paths else None
