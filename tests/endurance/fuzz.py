"""Fuzzes one of the parsers that we wrote, guided by coverage.

    uv pip install atheris    # No extra has it. Without a wheel for your Python, it needs clang.
    python -m tests.endurance.fuzz page --seconds 180

A find is an exception that the parser does not declare, a panic, a broken promise, or time or
memory that grows faster than the input. The run goes on past a find, saves the first input of each
kind, and ends with status 1. `--replay FILE` runs one saved input again, and needs no atheris.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
import tracemalloc
import zlib
from pathlib import Path
from random import Random

_OWN = ["longline", "longline_crawler", "longline_shared", "protego"]
_SMALL, _GROWTH = 12_000, 4
_SLOW, _TIMING_SHARE = 0.015, 0.4
"""Seconds for a small input that call for a larger one, and the part of a run that is for that."""
_MUCH_MEMORY = 20_000_000


class Fuzzing:
    """Gives inputs to a target, and keeps what it finds."""

    def __init__(self, target, folder, seconds):
        self.target, self.folder, self.seconds = target, folder, seconds
        self.kinds, self.count, self.timed, self.timing = set(), 0, 0, 0.0
        self.started = time.monotonic()

    def try_input(self, data):
        self.count += 1
        self._seconds_for(data)
        now = time.monotonic()
        if self.timing < _TIMING_SHARE * (now - self.started):
            self._check_growth(data)
            self.timed += 1
            self.timing += time.monotonic() - now
        if now > self.started + self.seconds:
            print(f"{self.count:,} inputs, {self.timed:,} also enlarged, {len(self.kinds)} finds")
            sys.stdout.flush()
            os._exit(bool(self.kinds))  # libFuzzer never returns.

    def _seconds_for(self, data):
        started = time.process_time()
        try:
            self.target(data)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A Rust panic is no Exception.
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            self._keep(kind, data, repr(error))
        return time.process_time() - started

    def _peak_for(self, data):
        tracemalloc.start()
        self._seconds_for(data)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    def _check_growth(self, data):
        """Coverage does not lead to long inputs, so a part of this one is repeated."""
        from tests.damage.samples import with_a_part_repeated

        seed = zlib.crc32(data)
        small, large = (
            with_a_part_repeated(Random(seed), data, size) for size in (_SMALL, _SMALL * _GROWTH)
        )
        if (seconds := self._seconds_for(small)) < _SLOW:
            return
        kind = f"{zlib.crc32(small[len(data) : len(data) + 55]):x}"
        if all(self._seconds_for(large) > 2.5 * _GROWTH * seconds for _ in range(2)):
            self._keep(f"time-{kind}", large, repr(small[len(data) :][:55]))
        elif seed % 8 == 0:
            peak = self._peak_for(large)
            if peak > _MUCH_MEMORY and peak > 2 * _GROWTH * self._peak_for(small):
                self._keep(f"memory-{kind}", large, f"{peak:,} bytes")

    def _keep(self, kind, data, detail):
        if kind not in self.kinds:
            self.kinds.add(kind)
            (file := self.folder / kind).write_bytes(data)
            print(f"{file}: {detail[:200]}", flush=True)


def _targets():
    from tests.damage.targets import TARGETS

    return {target.__name__: (target, samples) for target, samples in TARGETS.items()}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", help="a function in TARGETS of tests/damage/targets.py")
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if not arguments.replay:
        import atheris

        with atheris.instrument_imports(include=_OWN):
            _targets()
    if arguments.target not in (targets := _targets()):
        parser.error(f"the targets are {', '.join(targets)}")
    target, samples = targets[arguments.target]
    if arguments.replay:
        started = time.process_time()
        target(arguments.replay.read_bytes())
        print(f"It passed, in {time.process_time() - started:.3f} s.")
        return
    folder = Path(tempfile.mkdtemp(prefix=f"longline-fuzz-{arguments.target}-"))
    (corpus := folder / "corpus").mkdir()
    for number, sample in enumerate(samples):
        (corpus / str(number)).write_bytes(sample)
    flags = [f"-seed={arguments.seed}", f"-artifact_prefix={folder}/", "-max_len=6000"]
    flags += ["-timeout=60", "-rss_limit_mb=1000", "-verbosity=0"]
    fuzzing = Fuzzing(target, folder, arguments.seconds)
    atheris.Setup([sys.argv[0], str(corpus), *flags], fuzzing.try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
