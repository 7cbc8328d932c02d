"""Run clang-tidy on each source in a build folder's compilation database, on all cores.

The sources of a unity build are checked together, so that their headers are parsed once. They are
pasted into one file, since several checks look only at the main file and not at what it includes.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# The files that a compiler reads and writes, and what only GCC understands.
NOT_FOR_TIDY = re.compile(r" (?:-o|-c|-include) (?:\"[^\"]*\"|\S+)| --param=\S+| -Winvalid-pch")


class Unit(NamedTuple):
    sources: list[Path]
    flags: list[str]


def read_unit(entry: dict[str, str]) -> Unit:
    files = [Path(entry["file"])]
    if files[0].parent.name == "Unity":
        files = [Path(name) for name in re.findall(r'#include "(.*)"', files[0].read_text())]
    sources = [file.resolve() for file in files if file.resolve().is_relative_to(ROOT / "cpp")]
    return Unit(sources, shlex.split(NOT_FOR_TIDY.sub("", entry["command"]))[1:])


def is_clean(unit: Unit) -> bool:
    lines = [
        (f"{source}:{number}", line)
        for source in unit.sources
        for number, line in enumerate(source.read_text().splitlines(), 1)
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as pasted:
        pasted.writelines(f"{line}\n" for _, line in lines)
        pasted.flush()
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", pasted.name]
        folders = sorted({f"-iquote{source.parent}" for source in unit.sources})
        process = subprocess.run(
            [*command, "--", *unit.flags, *folders], capture_output=True, text=True
        )
    if process.returncode != 0:
        place = re.compile(re.escape(pasted.name) + r":(\d+)")
        report = process.stdout or process.stderr
        print(place.sub(lambda match: lines[int(match[1]) - 1][0], report), flush=True)
    return process.returncode == 0


def main(build: Path) -> int:
    database = json.loads((build / "compile_commands.json").read_text())
    units = [unit for unit in map(read_unit, database) if unit.sources]
    units.sort(key=lambda unit: -len(unit.sources))  # The long ones must not start last.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(is_clean, units))

    sources = set((ROOT / "cpp").rglob("*.cpp"))
    unchecked = sources - {source for unit in units for source in unit.sources}
    for source in sorted(unchecked):
        print(f"{source} is not in the compilation database")
    suspects = {
        source
        for unit, clean in zip(units, verdicts, strict=True)
        if not clean
        for source in unit.sources
    }
    clean = sources - unchecked - suspects
    print(f"clang-tidy: {len(clean)} of {len(sources)} sources are clean")
    return 0 if clean == sources else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
