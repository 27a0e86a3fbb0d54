"""Keeping the session connected and subscribed."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby

from streamfilter.logs import Throttled
from streamfilter.mqtt import link as codes
from streamfilter.mqtt.batched import BatchedLink
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.link import Link, LinkError, Listener, Login
from streamfilter.mqtt.session import Session
from streamfilter.mqtt.subscriptions import Overlaps, merged

log = logging.getLogger(__name__)

FIRST_WAIT, LONGEST_WAIT = 0.1, 10.0
DETECTION_TIMEOUT = 3.0  # some old brokers meet MQTT 5 with silence
BRIEF = 10.0  # a connection that the broker ends sooner may have been taken over
STRIKES, STAND_BACK, LONGEST_STAND_BACK = 4, 60.0, 900.0
FILTERS_A_PACKET = 8  # the most that AWS IoT takes
RESUBSCRIBE_AFTER = 30.0


def make_link(broker: Broker, login: Login, listener: Listener, version: str) -> Link:
    if version == "5" and not broker.is_websocket:
        return BatchedLink(broker, login, listener)
    from streamfilter.mqtt.portable import PortableLink

    return PortableLink(broker, login, listener, version)


class Connector:
    def __init__(
        self,
        broker: Broker,
        login: Login,
        session: Session,
        subscribed: list[str],
    ) -> None:
        """`subscribed` is what the broker's session may hold from an earlier run, oldest first."""
        self.broker, self.login, self.session = broker, login, session
        self.subscribed = subscribed
        self.ready = False
        self.connections = 0
        self._asked: list[str] = []
        self._wanted: dict[str, int | None] = {}  # to its subscription id, if it needs one
        self._planned: list[str] = []  # the same, as of the last plan
        self._earlier: list[str] = []  # what was subscribed to before any was last dropped
        self._refused: set[str] = set()
        self._has_ids = True
        self._optional: set[str] = set()
        self._wanted_changed = asyncio.Event()
        self._speaks_5 = self._has_subscribed = False
        self._warn = Throttled(log, every=60)

    def want(self, subscriptions: list[str], optional: set[str]) -> None:
        self._asked, self._optional = subscriptions, optional
        self._plan_subscriptions()
        self._wanted_changed.set()

    def _plan_subscriptions(self) -> None:
        wanted = merged(self._asked, widen=not self._has_ids)
        if not set(wanted).issuperset(self.subscribed) and self._asked != self._planned:
            self._earlier = self.subscribed
        # One that is refused comes last, so that no copy is spare for its sake.
        in_order = dict.fromkeys(self.subscribed + wanted)
        self.subscribed, self._planned = (
            sorted(in_order, key=self._refused.__contains__),
            self._asked,
        )
        ages = {name: age for age, name in enumerate(self.subscribed)}
        overlaps = Overlaps(sorted(wanted, key=ages.__getitem__), self._earlier)
        self.session.overlaps = overlaps
        self._wanted = {name: overlaps.ids.get(name) for name in wanted}

    async def run(self) -> None:
        wait, strikes = FIRST_WAIT, 0
        while True:
            try:
                link = await self._connect()
            except LinkError as error:
                self._warn(
                    str(error), "cannot connect to %s: %s; will keep trying", self.broker, error
                )
                strikes = 0
            else:
                began = time.monotonic()
                cause = await self._serve(link)
                log.warning("lost %s: %s", self.broker, cause)
                if time.monotonic() - began > BRIEF:
                    wait, strikes = FIRST_WAIT, 0
                strikes = max(strikes + 1, STRIKES if cause.code == codes.TAKEN_OVER else 0)
            if strikes >= STRIKES:
                await self._stand_back(strikes - STRIKES)
            else:
                await asyncio.sleep(wait * random.uniform(0.8, 1))
                wait = min(2 * wait, LONGEST_WAIT)

    async def close(self) -> None:
        """Once `run` is cancelled: publish what is waiting and `offline`, and disconnect."""
        session = self.session
        if link := session.link:
            session.pause(False)
            session.outbox.retain(self.login.will_topic, self.login.will_payload)
            session.flush()
            deadline = time.monotonic() + 3
            while (session.outbox or session.pings) and time.monotonic() < deadline:
                if (await asyncio.wait([link.lost], timeout=0.01))[0]:
                    break
            if session.outbox:
                link.abort(LinkError("stopping"))  # so that the will says offline instead
            else:
                await link.close()
            session.on_closed()

    async def _stand_back(self, times: int) -> None:
        wait = min(STAND_BACK * 2 ** min(times, 10), LONGEST_STAND_BACK)
        log.error(
            "the session keeps being taken over: another client seems to use the client id %r. "
            "Stop it, or give each daemon its own store and `client_id`. Standing back for %.0f s",
            self.login.client_id,
            wait,
        )
        await asyncio.sleep(wait)

    async def _connect(self) -> Link:
        if self.broker.protocol:
            return await self._open(self.broker.protocol, codes.ANSWER_TIMEOUT)
        try:
            return await self._open(
                "5", codes.ANSWER_TIMEOUT if self._speaks_5 else DETECTION_TIMEOUT
            )
        except LinkError as error:
            is_old = error.unanswered and not self._speaks_5
            if not is_old and error.code != codes.UNSUPPORTED_VERSION:
                raise
        return await self._open("3.1.1", codes.ANSWER_TIMEOUT)

    async def _open(self, version: str, timeout: float) -> Link:
        link = make_link(self.broker, self.login, self.session, version)
        try:
            await link.open(timeout)
        except LinkError as error:
            self.session.on_closed()
            if error.code == codes.NO_RETAIN:
                self.login = replace(self.login, will_retain=False)
            elif error.code == codes.NO_QOS:
                self.login = replace(self.login, will_qos=0)
            raise
        self._speaks_5 = version == "5"
        if self._has_ids != link.terms.has_subscription_ids:
            self._has_ids = link.terms.has_subscription_ids
            self._plan_subscriptions()
        self.connections += 1
        kind = "resumed the session" if link.terms.session_present else "began a new session"
        name = self.login.client_id
        log.info("connected to %s as %s with MQTT %s and %s", self.broker, name, version, kind)
        if not link.terms.retain_available:
            log.warning(
                "the broker retains nothing, so a new subscriber sees no state until it changes"
            )
        if (expiry := link.terms.session_expiry) is not None and expiry < codes.SESSION_EXPIRY:
            log.warning("the broker keeps our backlog for at most %d s", expiry)
        return link

    async def _serve(self, link: Link) -> LinkError:
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(chore(link)) for chore in (self._subscribe, self._watch)]
            error = await asyncio.shield(link.lost)
            for chore in chores:
                chore.cancel()
        self.ready = self._has_subscribed = False
        self.session.on_closed()
        return error

    async def _subscribe(self, link: Link) -> None:
        granted, is_first = dict[str, int | None](), True
        with suppress(LinkError):
            while True:
                self._wanted_changed.clear()
                wanted = self._wanted
                new = [name for name in wanted if granted.get(name, -1) != wanted[name]]
                old = [name for name in self.subscribed if name not in wanted]
                packets = [
                    link.subscribe(chunk, number)
                    for number, alike in groupby(new, wanted.get)
                    for chunk in _chunks(list(alike))
                ]
                # New before old, and without waiting, so that no topic is left uncovered.
                answers = await asyncio.gather(*packets, *map(link.unsubscribe, _chunks(old)))
                replies = zip(new, chain.from_iterable(filter(None, answers)), strict=False)
                granted |= {name: wanted[name] for name, code in replies if self._check(name, code)}
                granted = {name: granted[name] for name in wanted if name in granted}
                self._refused, gone = set(new) - granted.keys(), set(old)
                self.subscribed = [name for name in self.subscribed if name not in gone]
                self._plan_subscriptions()
                self.session.on_dirty()
                if is_first:
                    self.session.outbox.retain(self.login.will_topic, b"online")
                    self.session.flush()
                    self.session.send_marker()
                    is_first, self._has_subscribed = False, True
                self.ready = granted.keys() >= wanted.keys() - self._optional
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted_changed.wait(), RESUBSCRIBE_AFTER)

    def _check(self, subscription: str, code: int) -> bool:
        if code >= codes.REFUSED:
            problem = "the broker refused the subscription %r with code %#x; check its ACL"
            self._warn(subscription, problem, subscription, code)
        elif code == 0:
            log.warning(
                "the broker granted only QoS 0 for %r, so its messages can be lost", subscription
            )
        return code < codes.REFUSED

    async def _watch(self, link: Link) -> None:
        """Ping, and give up on a broker that does not answer."""
        session = self.session
        interval = link.terms.keepalive or self.broker.keepalive  # some brokers bill for more
        patience = interval / 3
        session.hearing.patience = interval + patience + 3
        pinged_at = time.monotonic()
        while True:
            await asyncio.sleep(min(1.0, interval / 10))
            now = time.monotonic()
            session.hearing.check()
            if session.pings and not session.paused:
                silence = now - max(session.heard_at, session.pings[0][0])
                if silence > max(patience, 2.0):
                    link.abort(LinkError(f"no answer for {silence:.0f} s"))
            if self._has_subscribed:
                session.send_marker()
            is_waiting = session.deliveries.expected or session.hearing.search
            if now - pinged_at >= interval or (is_waiting and not session.pings):
                pinged_at = now
                session.outbox.retry_refused()
                session.ping()
                session.flush()


def _chunks(filters: list[str]) -> list[list[str]]:
    return [filters[i : i + FILTERS_A_PACKET] for i in range(0, len(filters), FILTERS_A_PACKET)]
