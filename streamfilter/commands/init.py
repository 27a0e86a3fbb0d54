"""`streamfilter init`"""

import re
import textwrap
from argparse import Namespace
from pathlib import Path

from streamfilter.errors import UserError, in_file

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the source tree's config folder inside the package.
EXAMPLES = next(
    path for path in (_PACKAGE / "examples", _PACKAGE.parent / "config") if path.is_dir()
)


def main(options: Namespace) -> None:
    path = options.output or Path(f"{options.preset}.yaml")
    with in_file(path):
        if path.exists():
            raise UserError("already exists; choose another name with -o")
        path.write_text(preset(options.preset), encoding="utf-8")
    print(f"Wrote {path}. Set its broker and topics, then:")
    print(f"  streamfilter check {path}\n  streamfilter run {path}")


def preset(name: str) -> str:
    """The example config with its models inside, so that it is one file."""

    def model(match: re.Match[str]) -> str:
        text = (EXAMPLES / match[2]).read_text(encoding="utf-8")
        return f"{match[1]}model:\n{textwrap.indent(text, match[1] + '  ').rstrip()}"

    text = (EXAMPLES / f"{name}.yaml").read_text(encoding="utf-8")
    return re.sub(r"^( +)model: (models/\S+)$", model, text, flags=re.MULTILINE)
