"""Prints the lowest versions that pyproject.toml declares, as requirements for pip.

The argument is `required`, or `optional` for the extras and the data frame libraries.
"""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
extras = settings["project"]["optional-dependencies"].values()
lists = {
    "required": [settings["project"]["dependencies"]],
    "optional": [*extras, settings["dependency-groups"]["frames"]],
}
for requirements in lists[sys.argv[1]]:
    for requirement in requirements:
        package, lowest = requirement.split(">=")
        print(f"{package}=={lowest}")
