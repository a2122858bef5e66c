"""Longline as users install it, in a new environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import Request, urlopen

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.commands import Up, free_port_flags, longline
from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.site import html

pytestmark = pytest.mark.timeout(600)

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
SPIDER = """
import scrapy

class Own(scrapy.Spider):
    name = "own"

    def parse(self, response):
        yield {"seen": response.url}
"""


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


def install(folder, package, *, resolution):
    """Returns the `bin` folder of a new environment."""
    source = folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    shutil.copy(ROOT / ".gitignore", source)
    run(*UV, "venv", "--python", sys.executable, "env", cwd=folder)
    # To uv, Longline's dependencies are direct only if they are asked for beside it.
    wanted = [package(source), "--requirements", source / "pyproject.toml"]
    if resolution == "highest":
        del wanted[1:]
    run(*UV, "pip", "install", "--python", "env", f"--resolution={resolution}", *wanted, cwd=folder)
    shutil.rmtree(source)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def oldest_from_wheel(tmp_path_factory):
    return install(tmp_path_factory.mktemp("oldest"), as_wheel, resolution="lowest-direct")


@pytest.fixture(scope="module")
def newest_from_git(tmp_path_factory):
    return install(tmp_path_factory.mktemp("newest"), as_git_url, resolution="highest")


def output_of(program, *arguments, cwd):
    ended = longline(*arguments, program=[program], settings={}, cwd=cwd)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def installed(programs, name):
    (found,) = distributions(name=name, path=list(map(str, programs.parent.glob("lib/*/site-*"))))
    return found


@pytest.mark.parametrize("environment", ["oldest_from_wheel", "newest_from_git"])
def test_an_installed_longline_crawls_and_runs_a_cluster(
    environment, request, tmp_path, make_site, dns
):
    program = {"program": [request.getfixturevalue(environment) / "longline"]}
    seed = dns.name("installed.test", make_site({"/": html("/a"), "/a": "a"})) + "/"
    resolver = f"-sDNS_SERVERS={dns.address}"

    crawled = longline("crawl", seed, "--rate=0", resolver, settings={}, cwd=tmp_path, **program)

    assert sorted(page["url"] for page in crawled.records) == [seed, f"{seed}a"]
    assert "Traceback" not in crawled.stderr
    with Up(tmp_path, *free_port_flags(), resolver, **program) as up:
        ids = {"appid": "tests", "crawlid": "c"}
        command = json.dumps({"url": seed, "maxdepth": 1, **ids})
        fed = longline("feed", command, "--wait", settings=up.addresses, cwd=tmp_path, **program)
        assert fed.records[0]["pages"] == 2
        info = json.dumps({"action": "info", "uuid": "u", "spiderid": "link", **ids}).encode()
        asking = Request(urljoin(up.dashboard, "/feed"), info, {"Content-Type": "application/json"})
        with urlopen(asking, timeout=30) as answer:
            assert json.load(answer)["data"]["pages"] == 2
        assert "Traceback" not in up.output


def test_the_oldest_environment_has_each_dependency_at_its_floor(oldest_from_wheel):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = list(map(Requirement, project["dependencies"]))
    floors = {n.name: Version(s.version) for n in needs for s in n.specifier if s.operator == ">="}

    found = {need.name: Version(installed(oldest_from_wheel, need.name).version) for need in needs}

    assert found == floors


@pytest.mark.parametrize("command", ["", "crawl", "up", "feed", "rest"])
def test_the_oldest_versions_print_help(oldest_from_wheel, tmp_path, command):
    text = output_of(oldest_from_wheel / "longline", *command.split(), "--help", cwd=tmp_path)

    assert f"longline {command}" in text


def test_the_wheel_installs_only_names_that_start_with_longline(oldest_from_wheel):
    files = installed(oldest_from_wheel, "longline").files
    names = {file.name if file.parts[0] == ".." else file.parts[0] for file in files}

    assert {"longline", "longline_crawler", "longline_shared"} <= names
    assert [name for name in names if not name.startswith("longline")] == []


def project_named_crawler(folder):
    (folder / "crawler").mkdir()
    (folder / "crawler" / "__init__.py").touch()
    (folder / "crawler" / "own.py").write_text(SPIDER)
    return "crawler"


def project_with_a_shared_folder(folder):
    """With no __init__.py, the folder would lose to any installed package of its name."""
    (folder / "shared").mkdir()
    (folder / "shared" / "urls.py").write_text("MINE = True")
    (folder / "shop").mkdir()
    (folder / "shop" / "own.py").write_text(f"from shared.urls import MINE\n{SPIDER}")
    return "shop"


@pytest.mark.parametrize("write", [project_named_crawler, project_with_a_shared_folder])
def test_a_project_keeps_its_names(oldest_from_wheel, tmp_path, make_site, write):
    package = write(tmp_path)
    (tmp_path / "scrapy.cfg").write_text(f"[settings]\ndefault = {package}.settings\n")
    (tmp_path / package / "settings.py").write_text(f'SPIDER_MODULES = ["{package}.own"]')

    assert output_of(oldest_from_wheel / "scrapy", "list", cwd=tmp_path) == "own\n"
    assert_longline_works(oldest_from_wheel, tmp_path, "own", make_site(default="ok"))


def test_a_script_may_be_named_crawler(oldest_from_wheel, tmp_path, make_site):
    (tmp_path / "crawler.py").write_text(f"import longline\nlongline.Addon\n{SPIDER}")

    assert output_of(oldest_from_wheel / "python", "crawler.py", cwd=tmp_path) == ""
    assert_longline_works(oldest_from_wheel, tmp_path, "crawler.py", make_site(default="ok"))


def assert_longline_works(programs, folder, spider, site):
    code = "from longline import *; print(Client.__name__, Addon.__name__)"
    assert output_of(programs / "python", "-c", code, cwd=folder) == "Client Addon\n"
    item = output_of(programs / "longline", "crawl", site.url(), "--spider", spider, cwd=folder)
    assert json.loads(item)["seen"] == site.url()
