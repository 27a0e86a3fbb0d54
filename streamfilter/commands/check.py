"""`streamfilter check`"""

from argparse import Namespace

from streamfilter.config import Config, load
from streamfilter.engine.settings import Settings
from streamfilter.offline.explain import explain, explain_plan


def main(options: Namespace) -> None:
    loaded = load(options.file)
    if isinstance(loaded, Config):
        print(f"{options.file} is a valid config, for the broker {loaded.broker}.")
        for plan in loaded.plans.values():
            print(f"\nFilter {plan.name}", *explain_plan(plan), sep="\n")
    else:
        print(f"{options.file} is a valid model.", *explain(loaded, Settings()), sep="\n")
