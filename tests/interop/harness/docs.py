"""Takes the files and commands of a recipe out of the page that shows them."""

import re
from pathlib import Path

from harness import PROJECT

BLOCK = re.compile(r"(?:`(?P<name>[^`\n]+)`:\n\n)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL)


def section(page: str, heading: str) -> str:
    return (PROJECT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def lay_out(text: str, folder: Path) -> list[str]:
    """Writes each block that follows a file's name, and gives the shell scripts."""
    scripts = []
    for block in BLOCK.finditer(text):
        if block["name"]:
            (folder / block["name"]).parent.mkdir(parents=True, exist_ok=True)
            (folder / block["name"]).write_text(block["text"])
        elif block["language"] == "sh":
            scripts.append(block["text"])
    return scripts
