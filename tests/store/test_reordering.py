"""The order of a config's keys means nothing, on a restart or a reload."""

import json
import random
from contextlib import closing
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from streamfilter.config import load_config
from streamfilter.documents import load_yaml
from tests.support.models import T0
from tests.support.stores import Kept

FOLDER = Path(__file__).with_name("format_1")
DOCUMENT = json.loads(json.dumps(load_yaml(FOLDER / "config.yaml")))
MESSAGES = json.loads((FOLDER / "expected.json").read_text())["after"]


def shuffled(node, rng):
    if isinstance(node, dict):
        return {key: shuffled(node[key], rng) for key in rng.sample(list(node), len(node))}
    return [shuffled(item, rng) for item in node] if isinstance(node, list) else node


def outputs(folder, documents, restarts):
    heard, kept = [], None
    for i, (document, restart) in enumerate(zip(documents, restarts, strict=True)):
        (folder / "config.yaml").write_text(json.dumps(document))
        plans = load_config(folder / "config.yaml").plans.values()
        if kept and not restart:
            kept.adopt(*plans)
        else:
            if kept:
                kept.close()
            kept = Kept(folder / "store.db", *plans)
        heard.append(kept.obsolete)
        for _, bench in sorted(kept.benches.items()):
            for topic, text, at in MESSAGES[5 * i : 5 * i + 5]:
                heard += [bench.tick(at), bench.send(topic, text.encode(), at), bench.states]
        kept.commit()
    with closing(kept):
        return heard, [bench.look("a", T0 + 950) for _, bench in sorted(kept.benches.items())]


@settings(max_examples=15)
@given(st.integers(), st.lists(st.booleans(), min_size=4, max_size=4))
def test_any_order_of_keys_gives_the_same_outputs(tmp_path_factory, seed, restarts):
    rng = random.Random(seed)
    reordered = [shuffled(DOCUMENT, rng) for _ in restarts]
    assert outputs(tmp_path_factory.mktemp("a"), reordered, restarts) == outputs(
        tmp_path_factory.mktemp("b"), [DOCUMENT] * len(restarts), restarts
    )
