"""What `fit` is asked for, from the command line or the library."""

from dataclasses import dataclass

from streamfilter.durations import parse_duration
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError, at
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.states import MAX_STATES


@dataclass(frozen=True, kw_only=True)
class Request:
    """Mistakes name the command line's options."""

    start: Hmm | None = None
    settings: Settings = Settings()  # noqa: RUF009 (it is frozen)
    label: str | None = None
    states: int | None = None
    sensors: list[str] | None = None
    step: str | None = None
    stages: str | None = None
    wear: bool = False
    normal: int | None = None
    readable: bool = False
    force: bool = False
    iterations: int = 500
    starts: int = 9
    seed: int = 0

    def __post_init__(self) -> None:
        start = self.start
        ways = (start or self.states or self.label, self.wear, self.normal is not None)
        if self.stages and not start:
            raise UserError("needs --model START, which says what that state is like", "--stages")
        if not any(ways):
            raise UserError(
                "say what to learn, with --states N, --label COLUMN, --model START, "
                "--wear or --normal N"
            )
        if sum(map(bool, ways)) > 1:
            option = "--wear" if self.wear else "--normal"
            raise UserError("makes its own states, so it takes no other way to learn", option)
        if self.normal is not None and self.normal < 3:
            raise UserError("must be 3 or more", "--normal")
        if self.states is not None and not 1 <= self.states <= MAX_STATES:
            raise UserError(f"must be from 1 to the limit of {MAX_STATES:,}", "--states")
        with at("--step"):
            parse_duration(self.step or "1s")
        if start and (self.step or self.states not in (None, len(start.states))):
            raise UserError("START gives the states and the step, so leave out --states and --step")
