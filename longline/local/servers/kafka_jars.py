"""Finds Apache Kafka's jars, fetching them with Maven on first use."""

import fcntl
import os
import shutil
import sys
from pathlib import Path

from longline.local.processes.child import Child
from longline.local.servers.programs import find_java, find_maven
from longline.terminal import note
from longline_shared.errors import LonglineError

# 4.3 is the newest broker that kafka-python knows.
KAFKA_VERSION = "4.3.1"

# Kafka logs through SLF4J 1.7, and a binding for SLF4J 2 would be ignored.
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>longline</groupId>
  <artifactId>kafka-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def kafka_jars() -> Path:
    """Return the directory of Kafka's jars: that of `KAFKA_HOME`, or else the user's cache.

    Several processes may ask at once. One fetches while the others wait for it.
    """
    if home := os.environ.get("KAFKA_HOME"):
        jars = Path(home, "libs").absolute()
        if not any(jars.glob("kafka_2.*.jar")):
            raise LonglineError(
                f"KAFKA_HOME is {home}, but Kafka's jars are not in {jars}. "
                "Point it at a Kafka 4 installation, or unset it to have Kafka fetched."
            )
        return jars

    jars = _user_cache() / "longline" / f"kafka-{KAFKA_VERSION}"
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        with (jars.parent / "kafka.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not jars.is_dir():
                _fetch(jars)
    return jars


def _user_cache() -> Path:
    if configured := os.environ.get("XDG_CACHE_HOME"):
        return Path(configured).absolute()
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


def _fetch(jars: Path) -> None:
    """Make `jars` appear whole or not at all, so that an interrupted fetch is simply redone."""
    command = [
        str(find_maven()),
        "--batch-mode",
        "--strict-checksums",
        "--update-snapshots",  # Otherwise Maven remembers a failed download for a day.
        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
        "-DincludeScope=runtime",
        "-DoutputDirectory=jars",
    ]
    environment = {**os.environ, "JAVA_HOME": str(find_java().resolve().parent.parent)}
    if environment["JAVA_HOME"] == "/usr":  # macOS's stub, which finds the real one itself.
        del environment["JAVA_HOME"]
    note(
        f"Fetching Apache Kafka {KAFKA_VERSION} (45 MB) with Maven into {jars}, on first use only."
    )
    workspace = jars.with_name(f"{jars.name}.partial")
    shutil.rmtree(workspace, ignore_errors=True)
    workspace.mkdir()
    (workspace / "pom.xml").write_text(_POM)
    log = workspace / "maven.log"
    with Child(command, env=environment, cwd=workspace, log=log) as maven:
        status = maven.wait()
    if status != 0:
        lines = log.read_text(errors="replace").splitlines()
        cause = next((line for line in lines if "[ERROR]" in line), f"exit status {status}")
        raise LonglineError(
            f"Maven could not fetch Kafka: {cause[:400]}. Its log is {log}. "
            "Check the network, or set KAFKA_HOME to a Kafka 4 installation."
        )
    (workspace / "jars").rename(jars)
    shutil.rmtree(workspace)
