"""Longline as users install it, in a new environment outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import Up, free_port_flags, longline
from tests.support.site import html

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True, timeout=300)


def as_wheel(source):
    run(*UV, "build", "--wheel", "--python", sys.executable, cwd=source)
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    author = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com"]
    run("git", "init", "--quiet", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--quiet", "--no-gpg-sign", "--message=All", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_longline_crawls_and_runs_a_cluster(package, tmp_path, make_site):
    source, site = tmp_path / "source", make_site({"/": html("/a"), "/a": "a"})
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    shutil.copy(ROOT / ".gitignore", source)
    run(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(*UV, "pip", "install", "--python", "env", package(source), cwd=tmp_path)
    shutil.rmtree(source)
    installed = {"program": [tmp_path / "env" / "bin" / "longline"]}

    crawled = longline("crawl", site.url(), "--rate=0", settings={}, cwd=tmp_path, **installed)

    assert sorted(page["url"] for page in crawled.records) == [site.url(), site.url("/a")]
    with Up(tmp_path, *free_port_flags(), **installed) as up:
        command = json.dumps({"url": site.url(), "appid": "tests", "crawlid": "c", "maxdepth": 1})
        fed = longline("feed", command, "--wait", settings=up.addresses, cwd=tmp_path, **installed)
        assert fed.records[0]["pages"] == 2
