"""`streamfilter check`"""

from argparse import Namespace

from streamfilter.config import Config, load
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.offline.explain import explain, explain_plan


def main(options: Namespace) -> None:
    loaded = load(options.file)
    if isinstance(loaded, Config):
        print(f"{options.file} is a valid config, for the broker {loaded.broker}.")
        for plan in loaded.plans.values():
            print(f"\nFilter {plan.name}", *explain_plan(plan), sep="\n")
        if options.live:
            from streamfilter.commands.listening import listen

            listen(loaded, options.duration)
    elif options.live:
        raise UserError("needs a config, for its broker and inputs", "--live")
    else:
        print(f"{options.file} is a valid model.", *explain(loaded, Settings()), sep="\n")
