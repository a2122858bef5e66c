"""Finds the programs that the servers need, or says how to install them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from longline_shared.errors import LonglineError


@dataclass(frozen=True)
class _Package:
    """What a program is called here and in each package manager."""

    title: str
    apt: str
    dnf: str
    brew: str

    def install_command(self) -> str:
        if sys.platform != "darwin":
            sudo = "" if os.geteuid() == 0 else "sudo "
            if shutil.which("dnf"):
                return f"{sudo}dnf install {self.dnf}"
            if shutil.which("apt-get") or not shutil.which("brew"):
                return f"{sudo}apt-get install {self.apt}"
        return f"brew install {self.brew}"

    def missing(self, finding: str = "it is not on PATH") -> LonglineError:
        return LonglineError(
            f"Longline needs {self.title}, but {finding}. Install it with: {self.install_command()}"
        )


_REDIS = _Package("redis-server 7.0 or later", "redis-server", "valkey", "redis")
_JAVA = _Package("Java 17 or later", "default-jre-headless", "java-21-openjdk-headless", "openjdk")
_MAVEN = _Package("Maven (mvn) to fetch Kafka", "maven", "maven", "maven")

# Homebrew keeps its Java off PATH.
_HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")


def find_redis() -> Path:
    """Return `redis-server` or `valkey-server`, version 7.0 or later."""
    return _first_recent(_REDIS, ["redis-server", "valkey-server"], "--version", r"v=(\d+)", 7)


def find_java() -> Path:
    """Return `java`, version 17 or later, from `JAVA_HOME`, PATH or Homebrew."""
    names = ["java", *(f"{prefix}/opt/openjdk/bin/java" for prefix in _HOMEBREW_PREFIXES)]
    if home := os.environ.get("JAVA_HOME"):
        names.insert(0, f"{home}/bin/java")
    return _first_recent(_JAVA, names, "-version", r'version "(?:1\.)?(\d+)', 17)


def find_maven() -> Path:
    """Return `mvn`."""
    if path := shutil.which("mvn"):
        return Path(path).absolute()
    raise _MAVEN.missing()


def _first_recent(
    package: _Package, names: Iterable[str], option: str, major_pattern: str, minimum: int
) -> Path:
    findings = []
    for path in filter(None, map(shutil.which, names)):
        answer = subprocess.run(
            [path, option], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        major = re.search(major_pattern, answer.stdout + answer.stderr)
        if major and int(major[1]) >= minimum:
            return Path(path).absolute()
        findings.append(f"{path} is version {major[1]}" if major else f"{path} does not run")
    raise package.missing(*findings[:1])
