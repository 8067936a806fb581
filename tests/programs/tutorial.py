"""Works through docs/tutorial.md as its reader would.

    tutorial.py write DIRECTORY    writes the program of each step N to DIRECTORY/N/shout.c
    tutorial.py replay DIRECTORY N    types that step's commands, and compares what they print

A step is a section with C in it. Its paragraphs of C replace those of the last step that define the
same name. Any other goes in front of the paragraph that follows it in the step. A line that
starts with "Delete `name`" removes one.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import Program, reserved_port

ROOT = Path(__file__).resolve().parents[2]


def blocks(section: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def steps() -> list[str]:
    sections = (ROOT / "docs/tutorial.md").read_text().split("\n## ")
    return [section for section in sections if blocks(section, "c")]


def definitions(section: str) -> dict[str, str]:
    """Each paragraph that starts in the first column, under the first name that it defines."""
    named = {}
    for text in re.split(r"\n\n(?=\S)", "\n".join(blocks(section, "c")).strip()):
        name = re.search(r"^#\w+|^\w[^(;=\n]*?(\w+)[(;]", text, re.MULTILINE)
        assert name, text
        named[name[1] or name[0]] = text
    return named


def write(directory: Path) -> None:
    program: dict[str, str] = {}
    for number, section in enumerate(steps(), 1):
        changes = definitions(section)
        order = list(program)
        position = len(order)
        for name in reversed(changes):
            if name in order:
                position = order.index(name)
            else:
                order.insert(position, name)
        for name in re.findall(r"^Delete `(\w+)`", section, re.MULTILINE):
            order.remove(name)
        program = {name: changes.get(name) or program[name] for name in order}
        (directory / str(number)).mkdir(exist_ok=True)
        (directory / str(number) / "shout.c").write_text("\n\n".join(program.values()) + "\n")


def replay(directory: Path, number: int) -> None:
    os.chdir(directory / str(number))
    (transcript,) = blocks(steps()[number - 1], "console")
    with reserved_port() as port, Program("sh", stderr=subprocess.STDOUT) as shell:
        for line in transcript.replace("7000", str(port)).splitlines():
            if line.startswith("$ "):
                shell.say(line[2:] + "\n")
            else:
                shell.hear(line)
        shell.say("echo ended with $?\n")
        shell.hear("ended with 0")


if sys.argv[1] == "write":
    write(Path(sys.argv[2]))
else:
    replay(Path(sys.argv[2]), int(sys.argv[3]))
