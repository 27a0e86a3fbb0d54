"""Which inputs and commands each message is for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import unquote

from streamfilter.messages.decoding.births import Births
from streamfilter.messages.decoding.inbox import Inbox
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.reader import Reader
from streamfilter.messages.decoding.resolver import Resolver, Target
from streamfilter.messages.decoding.topics import Pattern, PatternIndex, varying_level
from streamfilter.messages.plan import Plan
from streamfilter.messages.publishing.destination import DEVICE_PREFIX, marker_topic, status_topic
from streamfilter.messages.publishing.homeassistant import BIRTH_TOPIC

# Most targets are numbers and text alone, which the garbage collector need not visit.
Route = tuple[Target, ...]
Shared = tuple[int, Sequence[Any]]  # the one reader that a batch is for, and whom each names
_OUTPUTS = ("belief", "state", "change")
SPARE_ROUTES = 50_000
LONGEST_CACHED = 1024
MANY = 16  # messages for one input are quicker read together


class Messages(NamedTuple):
    """As parallel lists."""

    topics: list[str]
    payloads: list[bytes]
    retained: list[bool]
    assured: Sequence[object]  # true where it came at QoS 1


class Command(NamedTuple):
    verb: str  # get, set, reset, or birth: Home Assistant has started
    filter: str
    entity: str
    payload: bytes


class Router:
    def __init__(self, plans: Iterable[tuple[Plan, Inbox]], births: Births | None = None) -> None:
        self.readers: list[Reader] = []
        self._commands: list[tuple[str, str]] = []  # target -1 is the first, -2 the second...
        self._routes: dict[str, Route] = {}
        self._skips_own_devices = False
        entries: list[tuple[Pattern, Callable[[list[str]], Target | None]]] = []
        own: list[str] = []
        inputs: list[Input] = []
        commands: list[str] = []
        for plan, inbox in sorted(plans, key=lambda pair: pair[0].name):
            root = f"{plan.destination.prefix}/{plan.name}"
            status, marker = (
                status_topic(plan.destination.prefix),
                marker_topic(plan.destination.prefix),
            )
            own += [status, f"{status}/+", marker, *(f"{root}/+/{leaf}" for leaf in _OUTPUTS)]
            heard = [source for source in plan.inputs if not source.upstream]
            entries += [
                (s.heard, Resolver(s, plan.model, inbox, self.readers, births)) for s in heard
            ]
            verbs = {verb: f"{root}/+/{verb}" for verb in ("get", "set", "reset")}
            if plan.destination.homeassistant:
                verbs["birth"], self._skips_own_devices = BIRTH_TOPIC, True
            entries += [
                (Pattern(verbs[verb]), self._add_command(verb, plan.name)) for verb in verbs
            ]
            inputs += heard
            commands += [*verbs.values(), status]
        self._index = PatternIndex(entries)
        patterns = [pattern for pattern, _ in entries] + list(map(Pattern, own))
        self._literals = {level: level for each in patterns for level in each.literals.values()}
        self._literals[""] = ""  # the empty topic is nobody's
        self._shapes: dict[tuple[str | None, ...], tuple[int, int]] = {}  # to a target and a level
        self._own = PatternIndex((Pattern(topic), True) for topic in own)
        self._own_roots = tuple({topic.partition("/")[0] for topic in own})
        # Availability comes last, so that a retained "offline" follows the retained values.
        inputs.sort(key=lambda source: source.is_availability)
        self.subscriptions = [*(source.heard.subscription for source in inputs), *commands]
        self.optional = set(commands)  # a broker may refuse these and filtering still works

    def decode(self, messages: Messages, arrival: float) -> Iterator[Command]:
        """Fill the inboxes, pausing at each command so that it acts on all that came before it."""
        topics, payloads, retained, assurances = messages
        readers = self.readers
        routes: list[Route] = []
        if len(topics) >= MANY and not any(retained):
            shared = self._shared_by_shape(topics)
            if not shared:
                routes = self._routes_of(topics)
                shared = _shared_by_routes(routes)
            if shared:
                target, entities = shared
                if readers[target].read_all(topics, entities, payloads, assurances, arrival):
                    return
        routes = routes or self._routes_of(topics)
        for route, topic, payload, is_retained, assured in zip(routes, *messages, strict=True):
            for target, entity in route:
                if target >= 0:
                    readers[target].read(topic, entity, payload, is_retained, assured, arrival)
                elif not is_retained:
                    verb, name = self._commands[~target]
                    if verb != "birth" or payload == b"online":
                        yield Command(verb, name, str(entity), payload)

    def matches(self, topic: str) -> bool:
        return bool(self._find(topic))

    def trim(self, entities: int) -> None:
        """Forget the routes if far more topics have come than the entities account for."""
        if len(self._routes) > SPARE_ROUTES + 2 * entities:
            self._routes.clear()

    def _routes_of(self, topics: list[str]) -> list[Route]:
        routes: list[Any] = list(map(self._routes.get, topics))
        if None not in routes:
            return routes
        return [
            self._find_and_remember(topic) if route is None else route
            for topic, route in zip(topics, routes, strict=True)
        ]

    def _shared_by_shape(self, topics: list[str]) -> Shared | None:
        """Topics that differ only in the entity's name need no route each."""
        if plain := self._shapes.get(tuple(map(self._literals.get, topics[0].split("/")))):
            names = varying_level(topics, plain[1])
            is_ordinary = names and self._literals.keys().isdisjoint(names)
            if is_ordinary and DEVICE_PREFIX not in "".join([topics[0], *names]):
                return plain[0], names
        return None

    def _find_and_remember(self, topic: str) -> Route:
        """Topics that differ only in the entity's name share a shape, and need no memory each."""
        levels = topic.split("/")
        shape = tuple(map(self._literals.get, levels))
        if (plain := self._shapes.get(shape)) and DEVICE_PREFIX not in topic:
            route: Route = ((plain[0], levels[plain[1]]),)
            if len(self._routes) >= SPARE_ROUTES:
                return route
        else:
            route, matches = self._find(topic), self._index.find(levels)
            level = getattr(matches[0], "plain_level", None) if len(matches) == 1 else None
            if route and level is not None and len(self._shapes) < SPARE_ROUTES:
                self._shapes[shape] = route[0][0], level
        if len(topic) <= LONGEST_CACHED:
            self._routes[topic] = route
        return route

    def _find(self, topic: str) -> Route:
        levels = topic.split("/")
        if not topic or (topic.startswith(self._own_roots) and self._own.find(levels)):
            return ()
        if self._skips_own_devices and len(levels) > 2 and levels[-2].startswith(DEVICE_PREFIX):
            return ()
        targets = [target for resolve in self._index.find(levels) if (target := resolve(levels))]
        if len(targets) > 1:
            commands = [target for target in targets if target[0] < 0]
            targets = commands or self._without_echoes(sorted(targets))
        return tuple(targets)

    def _without_echoes(self, targets: list[Target]) -> list[Target]:
        """`z/lamp/availability` is not also a reading of `z/{entity#}`."""
        readers = [self.readers[target] for target, _ in targets]
        told = [reader.inbox for reader in readers if reader.input.is_availability]
        return [
            target
            for target, reader in zip(targets, readers, strict=True)
            if reader.input.is_availability
            or reader.input.pattern.rest is None
            or reader.inbox not in told
        ]

    def _add_command(self, verb: str, name: str) -> Callable[[list[str]], Target]:
        target = ~len(self._commands)
        self._commands.append((verb, name))
        return lambda levels: (target, unquote(levels[-2]))


def _shared_by_routes(routes: list[Route]) -> Shared | None:
    if set(map(len, routes)) != {1}:
        return None
    targets, entities = zip(*map(itemgetter(0), routes), strict=True)
    is_shared = targets[0] >= 0 and targets.count(targets[0]) == len(targets)
    return (targets[0], entities) if is_shared else None
