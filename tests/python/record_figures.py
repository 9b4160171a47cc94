"""Copies the output of `make bench`, given on standard input, into docs/performance.md.

Under each heading that the run printed, it replaces everything from the first table to the next heading.
"""

import re
import shutil
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"


def main() -> None:
    output, page = sys.stdin.read(), PAGE.read_text()
    if chart := re.search(r"^The chart is in (.+)\n", output, re.MULTILINE):
        shutil.copyfile(chart[1], PAGE.with_suffix(".svg"))
        output = output.replace(chart[0], "")
    for section in re.split(r"^## ", output, flags=re.MULTILINE)[1:]:
        title, figures = section.split("\n", 1)
        old = re.search(rf"^#+ {re.escape(title)}\n(?:(?![|#]).*\n)*(\|(?:(?!#).*\n)*)", page, re.MULTILINE)
        if old:
            page = f"{page[: old.start(1)]}{figures.strip()}\n\n{page[old.end(1) :]}"
        else:
            print(f'{PAGE.name} has no table under "{title}"', file=sys.stderr)
    PAGE.write_text(page.rstrip() + "\n")


if __name__ == "__main__":
    main()
