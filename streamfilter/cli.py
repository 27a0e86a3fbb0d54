"""The command line. Each command is the module of its name in `commands`, loaded only if used."""

import argparse
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType

from streamfilter.errors import UserError

PRESETS = ("umbrella", "weather", "occupancy", "flat", "washer", "dishwasher", "dryer", "pump")
SERVICES = ("run", "demo", "kafka", "record", "simulate")  # stopping one is its normal end
UNCOMPILED = ("check", "schema", "send")  # loading numba would be most of their time


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a locale that has only ASCII
    is_service = options.command in SERVICES
    layout = "%(asctime)s %(levelname)s %(message)s" if is_service else "%(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%dT%H:%M:%S")
    logging.getLogger("streamfilter").setLevel(logging.INFO)
    if is_service:
        for stop in (signal.SIGTERM, signal.SIGINT):  # until there is something to tidy up
            signal.signal(stop, lambda *_: os._exit(0))
    if options.command == "run":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        command = _load(options.command, vars(options))
        command.main(options)
        sys.stdout.flush()
    except UserError as error:
        print(f"streamfilter: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0


def _load(command: str, options: dict[str, object]) -> ModuleType:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small; idle threads spin
    gc.disable()  # loading modules leaves no garbage to find
    if command in UNCOMPILED and not options.get("live"):
        from streamfilter.hmm import jit

        jit.never_compile()
    module = import_module(f"streamfilter.commands.{command}")
    gc.freeze()
    gc.enable()
    return module


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="streamfilter", description="Turns noisy sensor messages into the state behind them."
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *files: str) -> Callable[..., object]:
        sub = commands.add_parser(name, help=summary, description=summary)
        for file in files:
            sub.add_argument(file, type=Path, metavar=file.upper(), help=_FILES[file])
        if "data" in files:
            _table_options(sub)
        return sub.add_argument

    add = command("demo", "try it, with a built-in broker and simulated rooms")
    add("--port", type=_at_least(0), default=0, help="the broker's port (default: a free one)")
    add("--http", metavar="ADDRESS", help="the page's address (default: 127.0.0.1:9464 if free)")

    add = command("init", "write a config to start from")
    add("preset", choices=PRESETS)
    add("-o", "--output", type=Path, metavar="FILE", help="default: PRESET.yaml")

    add = command("check", "validate a config or model and say what it implies", "file")
    add("--live", action="store_true", help="listen too, and say what each input matched")
    add("--duration", default="10s", help="of the listening (default: 10s)")

    command("run", "run the daemon", "config")
    command("compile", "do now what the daemon's first start would, as when building an image")
    command("kafka", "run one worker of a Kafka consumer group", "config")

    command("backup", "copy the store, even while the daemon runs", "config", "backup")
    command("restore", "put a backup in place of the store", "config", "backup")
    add = command("purge", "delete what the store has of a filter that was dropped", "config")
    add("filter", metavar="FILTER", help="its name")

    add = command("send", "publish one message")
    add("topic")
    add("payload", nargs="?", default="")
    add(
        "--broker",
        default="mqtt://localhost:1883",
        metavar="URL",
        help="or a config, for its broker",
    )

    add = command("simulate", "publish readings sampled from the models", "config")
    add(
        "--entities", type=_at_least(1), default=3, metavar="N", help="for each filter (default: 3)"
    )
    add("--interval", metavar="DURATION", help="between steps (default: the model's step, or 1s)")
    add("--steps", type=_at_least(1), metavar="N", help="stop after this many")
    add("--seed", type=_at_least(0))

    add = command("record", "append live readings to a data file", "config")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=".csv or .jsonl")
    add("--filter", metavar="NAME", help="if the config has several")
    add("--duration", help="stop after this long")

    add = command("export", "write the history as a data file, with its labels", "config")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=".csv or .jsonl")
    add("--filter", metavar="NAME", help="if the config has several")
    add("--since", metavar="DURATION", help="only the last so long, such as 7d")

    add = command("replay", "print one belief for each row of a table", "model", "data")
    add("--predict", type=_names, metavar="1,10", help="horizons")
    add("--reach", type=_names, metavar="STATE", help="add the chance of a visit by each horizon")
    add("--until", type=_names, metavar="STATE", help="add how long it will take to get there")
    add("--smooth", action="store_true", help="add `hindsight`, the belief given all rows")
    add("--viterbi", action="store_true", help="add `best`, the state on the best path")
    add("--changes", action="store_true", help="print each change of state, not each belief")
    add("--plot", type=Path, metavar="FILE", help="also draw a picture (.png, .svg, .pdf)")
    add("--plot-entity", metavar="NAME", help="default: the first")
    add("--from", dest="start", metavar="DATE", help="where the picture begins")
    add("--to", dest="end", metavar="DATE", help="where it ends")

    add = command("fit", "learn a model from a table, or from a config's history", "data")
    add("-o", "--output", type=Path, required=True, metavar="MODEL")
    add("--model", type=Path, metavar="START", help="gives the types, `step` and first guess")
    add("--states", type=_at_least(1), metavar="N", help="how many, where there is no START")
    add("--label", metavar="COLUMN", help="the known state; it may be empty in some rows")
    add("--stages", metavar="STATE", help="learn ordered stages inside this state of START")
    add("--wear", action="store_true", help="each entity's rows run until it failed")
    add("--normal", type=_at_least(3), metavar="N", help="each entity's first N steps are normal")
    add("--readable", action="store_true", help="with --label: leave the forest out")
    add("--force", action="store_true", help="write even a model that is no better than a constant")
    add("--as-config", action="store_true", help="write START, a config, with the new model in it")
    add("--sensors", type=_names, metavar="a,b", help="use only these")
    add("--step", metavar="DURATION", help="count time, not rows, where there is no START")
    add("--iterations", type=_at_least(1), default=500, metavar="N", help="at most (default: 500)")
    add("--starts", type=_at_least(1), default=9, metavar="N", help="first guesses (default: 9)")
    add("--seed", type=_at_least(0), default=0)

    add = command("evaluate", "score the filtered belief against known states", "model", "data")
    add("--label", required=True, metavar="COLUMN", help="the known state")
    add("--json", action="store_true")

    add = command("schema", "print the JSON Schema of configs or models")
    add("kind", choices=("config", "model"))
    return top


_FILES = {
    "config": "a config file",
    "backup": "the backup's file",
    "file": "a config or model file",
    "model": "a model file, or a config",
    "data": "CSV, JSON Lines, Parquet, a spreadsheet or a log of MQTT messages",
}


def _table_options(sub: argparse.ArgumentParser) -> None:
    add = sub.add_argument_group("reading the table").add_argument
    add("--filter", metavar="NAME", help="if the model is a config with several")
    add("--entity", metavar="COLUMN", help="default: `entity`, if it is there")
    add(
        "--time",
        metavar="COLUMN",
        help="default, with `step`: time, timestamp, datetime, ts or date",
    )
    add("--columns", type=_names, metavar="a,b,c", help="names for all, where there is no header")
    add(
        "--timezone",
        metavar="ZONE",
        help="of times that have none (default: an input's, the model's, or UTC)",
    )
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--date-order", choices=("dmy", "mdy"), help="for dates such as 08/01/2012")
    add("--decimal", choices=(",", "."), metavar="MARK", help=", or . for numbers such as 1,234")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return whole_number


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"streamfilter {version('streamfilter')}")
        parser.exit()
