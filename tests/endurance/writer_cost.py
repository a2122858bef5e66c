"""Each file writer's CPU time and peak memory, on few and on many records.

    python -m tests.endurance.writer_cost [KIND...]

The pages are those of the manuals that the tests crawl, over and over under new URLs.
"""

import re
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from longline.writers import KINDS
from tests.support.site import DOCS
from tests.support.written import exchange, item, page

PAGES, ITEMS = (100, 5_000), 100_000
WRITE = """
import re, sys, time
from pathlib import Path
from longline.writers import write_target
with open(sys.argv[1], "rb", 1 << 18) as lines:
    write_target(sys.argv[2], (line[:-1] for line in lines))
peak = int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
print(f"{time.process_time():.1f} s, {peak / 1024:.0f} MB")
"""


def pages(count, needs):
    paths = sorted(DOCS.rglob("*.html"))
    contents = []
    for path in paths[:: len(paths) // 100][:100]:
        data = path.read_bytes()
        text = data.decode(errors="replace")
        formats = {"raw": [exchange(body=data)], "markdown": re.sub(r"<[^>]*>", "", text)}
        contents.append({needs: formats[needs]} if needs else {"body": text})
    for n, content in enumerate(islice(cycle(contents), count)):
        yield page(f"https://example.com/{n % 50}/{n}", **content)


def items(count):
    for n in range(count):
        yield item(record_id=f"{n:032x}-0", name=f"Hat {n}", price=n / 4, tags=["a"], size={"w": n})


def measure(records, kind):
    with tempfile.TemporaryDirectory() as folder:
        with (source := Path(folder, "records")).open("wb") as file:
            file.writelines(record + b"\n" for record in records)
        command = [sys.executable, "-c", WRITE, source, f"{folder}/out{kind.suffix}"]
        cost = subprocess.check_output(command, text=True).strip()
        return f"{cost} (of {source.stat().st_size / 1e6:.0f} MB)"


if __name__ == "__main__":
    print(f"| Kind | {PAGES[0]:,} pages | {PAGES[1]:,} pages | {ITEMS:,} items |")
    for kind in map(KINDS.get, sys.argv[1:] or KINDS):
        inputs = [*(pages(count, kind.needs) for count in PAGES), items(ITEMS)]
        print(f"| {kind.name} | {' | '.join(measure(each, kind) for each in inputs)} |", flush=True)
