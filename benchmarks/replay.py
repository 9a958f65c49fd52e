"""How long `burnbot replay` takes over 100 bundles, from the command's start to its exit."""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

BUNDLES, TARGET = 100, 5


def main() -> int:
    fixtures = sorted((Path(__file__).parents[1] / "fixtures" / "bundles").glob("*.json"))
    with tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(islice(cycle(fixtures), BUNDLES)):
            shutil.copy(file, f"{folder}/{number}.json")
        began = time.perf_counter()
        replayed = subprocess.run([Path(sys.executable).with_name("burnbot"), "replay", folder])
        seconds = time.perf_counter() - began
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{BUNDLES} bundles in {seconds:.2f} s ({cpu:.2f} s of CPU); target {TARGET} s")
    return replayed.returncode or seconds > TARGET


if __name__ == "__main__":
    sys.exit(main())
