"""Run clang-tidy on each source in a build folder's compilation database, on all cores."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def is_clean(build: Path, source: str) -> bool:
    command = ["clang-tidy", "--quiet", "-p", str(build), source]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        print(process.stdout or process.stderr, flush=True)
    return process.returncode == 0


def main(build: Path) -> int:
    database = json.loads((build / "compile_commands.json").read_text())
    sources = sorted({entry["file"] for entry in database})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(lambda source: is_clean(build, source), sources))
    print(f"clang-tidy: {passed} of {len(sources)} sources are clean")
    return 0 if passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
