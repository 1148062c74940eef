"""Runs the commands that a page of the manual shows, and checks what they print."""

import re

from machines import TESTS


def sections(page):
    """Returns the text below each "## " heading of a page in Documentation/, by its title."""
    text = (TESTS.parent / "Documentation" / page).read_text()
    return dict(re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", text, re.M | re.S))


def follow(machine, section, setup, *answers, before_each="", after_each="wait", status=0):
    """Runs `setup` and then each "$ " command of `section` in one shell. Returns their outputs.

    Each command has one regular expression in `answers`. Both the real output and the output on
    the page must match it, unless the page shows only "...".
    """
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", section, re.M)
    script = [f"part {i}\n{before_each}\n{command}{'' if command.endswith('&') else ' || exit'}\n"
              f"{after_each}" for i, (command, _) in enumerate(steps)]
    result = machine.run("\n".join([setup, *script]), status)
    outputs = [result.part(str(i)) for i in range(len(steps))]
    for (_, shown), output, answer in zip(steps, outputs, answers, strict=True):
        assert re.search(answer, output), output
        assert shown == "...\n" or re.search(answer, shown), shown
    return outputs
