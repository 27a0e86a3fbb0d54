"""`streamfilter check --live`"""

import asyncio
from collections import Counter
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from streamfilter.clock import now
from streamfilter.config import Config
from streamfilter.durations import SECOND, parse_duration
from streamfilter.engine.engine import Engine
from streamfilter.errors import at
from streamfilter.messages.diagnosis import inputs_of, trouble_with
from streamfilter.messages.pipeline import Pipeline
from streamfilter.messages.router import Messages
from streamfilter.mqtt.link import REFUSED
from streamfilter.mqtt.one_off import one_off_client, run_until_stopped
from streamfilter.mqtt.subscriptions import merged

MOST_TOPICS = 5000


def listen(config: Config, duration: str) -> None:
    with at("--duration"):
        seconds = parse_duration(duration) / SECOND
    pipeline, others = Pipeline(lambda outputs: None), Counter[str]()
    pipeline.load((plan, Engine(plan.model, plan.settings)) for plan in config.plans.values())
    run_until_stopped(_hear(config, pipeline, seconds, others))
    for name, active in pipeline.filters.items():
        problems = active.take_problems()
        print(f"\nFilter {name} heard of {len(active.engine.entities):,} entities")
        for seen in inputs_of(active, pipeline.router.readers):
            counts = f"{seen['matched']:,} matched, of which {seen['ignored']:,} were ignored"
            print(f"  {seen['topic']}: {counts if seen['subscription'] else 'inside the daemon'}")
            if trouble := trouble_with(seen):
                near = get_close_matches(seen["topic"], list(others), 3, 0.5) * (
                    not seen["matched"]
                )
                print(
                    f"      {trouble}"
                    + f"; but there was {', '.join(map(repr, near))}" * bool(near)
                )
        for problem in {problem.reason: problem for problem in problems}.values():
            count = active.tally.rejected[problem.reason]
            print(
                f"  {count:,} rejected ({problem.reason}), last {problem.topic!r}: {problem.detail}"
            )
    if others:
        print(f"\nNo input's topic matches {', '.join(repr(t) for t, _ in others.most_common(10))}")


async def _hear(config: Config, pipeline: Pipeline, seconds: float, others: Counter[str]) -> None:
    """It hears everything if the broker lets it, to show what a mistyped topic was meant to be."""
    async with one_off_client(config.broker) as client:
        answers: Any = await client.subscribe("#")
        is_refused = getattr(answers[0], "value", answers[0]) >= REFUSED
        # `#` leaves out the topics that begin with $.
        unheard = [s for s in pipeline.router.subscriptions if is_refused or s.startswith("$")]
        for subscription in merged(unheard, widen=True):
            await client.subscribe(subscription)
        print(f"\nListening for {seconds:g} s. Nothing is published or stored.", flush=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for message in client.messages:
                    topic = message.topic.value
                    pipeline.receive(
                        Messages([topic], [message.payload], [message.retain], [0]), now()
                    )
                    is_other = not (
                        pipeline.router.matches(topic) or topic.startswith(f"{config.prefix}/")
                    )
                    if is_other and len(others) < MOST_TOPICS:
                        others[topic] += 1
