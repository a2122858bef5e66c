"""`longline crawler`: finding a spider and its project, and running it as a worker."""

import importlib
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from scrapy import Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings as ScrapySettings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.conf import closest_scrapy_cfg, get_config
from scrapy.utils.project import get_project_settings
from scrapy.utils.spider import iter_spider_classes

from crawler.addon import apply_environment, install_last, longline_settings, scrapy_setting_names
from crawler.import_errors import showing_only_user_frames
from crawler.spiders.link import LinkSpider
from crawler.spiders.wandering import WanderingSpider
from crawler.worker import Worker
from shared.errors import LonglineError
from shared.leftovers import ADVICE
from shared.loading import import_file
from shared.logs import configure_logging
from shared.old_imports import explaining_old_imports
from shared.settings import Settings, did_you_mean

BUILT_IN = {spider.name: spider for spider in (LinkSpider, WanderingSpider)}

_OWN_PACKAGES = ("crawler", "shared", "kafka_monitor", "redis_monitor", "longline")
_START_UP_LOGGERS = (
    *("scrapy.addons", "scrapy.crawler", "scrapy.middleware", "scrapy.utils.log"),
    "scrapy.core.engine",
)


def run_crawler(spider: str, arguments: Mapping[str, str], overrides: Mapping[str, str]) -> bool:
    """Run until a signal or the spider closes the worker. Returns whether all went well."""
    with explaining_old_imports():
        return _run(spider, arguments, overrides)


@contextmanager
def _importing() -> Iterator[None]:
    with showing_only_user_frames(), explaining_old_imports():
        yield


def _run(spider: str, arguments: Mapping[str, str], overrides: Mapping[str, str]) -> bool:
    is_built_in = spider in BUILT_IN
    # A built-in spider takes a project's settings only when told to, not by the folder it runs in.
    has_project = not is_built_in or bool(os.environ.get("SCRAPY_SETTINGS_MODULE"))
    with _importing():
        settings = _project_settings(spider) if has_project else ScrapySettings()
    if not has_project:
        _refuse_unknown_settings(overrides)
        settings.set("TWISTED_REACTOR_ENABLED", False, "addon")
    settings.setdict(dict(overrides), "cmdline")
    apply_environment(settings)
    own = longline_settings(settings)
    install_last(settings)
    settings.setdict({"LOG_LEVEL": own.log_level, "LOG_INSTALL_ROOT_HANDLER": False}, "cmdline")
    with _importing():  # It loads every spider of a project.
        process = AsyncCrawlerProcess(settings)
    configure_logging(own, file=settings["LOG_FILE"])
    for name in ("scrapy", *_START_UP_LOGGERS):
        is_noise = name != "scrapy" and own.log_level == "INFO"
        logging.getLogger(name).setLevel("WARNING" if is_noise else own.log_level)
    if is_built_in:  # It sends no Referer, which the redirect middlewares would warn about.
        logging.getLogger("scrapy.downloadermiddlewares.redirect").setLevel(logging.ERROR)
    with _importing():
        found = BUILT_IN.get(spider) or _find_spider(spider, settings)
    crawler = process.create_crawler(found)
    crawling = process.crawl(crawler, **arguments)
    process.start()
    if crawling.done() and not crawling.cancelled() and (error := crawling.exception()):
        raise error
    return Worker.of(crawler).error is None


def _refuse_unknown_settings(overrides: Mapping[str, str]) -> None:
    known = [*Settings.names(), *scrapy_setting_names()]
    for name in overrides.keys() - {*known, *ADVICE}:
        raise LonglineError(f"There is no setting {name}{did_you_mean(name.upper(), known)}.")


def _is_file(spider: str) -> bool:
    return spider.endswith(".py") or os.sep in spider


def _project_settings(spider: str) -> ScrapySettings:
    """A spider file belongs to the project above it; a name, to the one above this folder."""
    config = closest_scrapy_cfg(Path(spider).parent if _is_file(spider) else ".")
    if config and "SCRAPY_SETTINGS_MODULE" not in os.environ:
        parser = get_config(use_closest=False)
        parser.read(config)
        if module := parser.get(
            "settings", os.environ.get("SCRAPY_PROJECT", "default"), fallback=""
        ):
            os.environ["SCRAPY_SETTINGS_MODULE"] = module
    if config:
        _add_to_path(Path(config).parent)
    module = os.environ.get("SCRAPY_SETTINGS_MODULE", "")
    _refuse_hidden(module.partition(".")[0])
    try:
        return get_project_settings()
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise LonglineError(
            f"The settings module {module} cannot be found. Check scrapy.cfg, "
            "SCRAPY_SETTINGS_MODULE and PYTHONPATH."
        ) from None


def _add_to_path(folder: Path, spider_file: Path | None = None) -> None:
    ours = Path(__file__).resolve().parent.parent
    for name in _OWN_PACKAGES:
        files = (folder / f"{name}.py", folder / name / "__init__.py")
        if folder.resolve() != ours and any(
            file.exists() and not (spider_file and file.samefile(spider_file)) for file in files
        ):
            _refuse_hidden(name)
    sys.path.insert(0, str(folder.resolve()))


def _refuse_hidden(name: str) -> None:
    if name in _OWN_PACKAGES:
        raise LonglineError(
            f"Your code has a module or package named `{name}`, and so has Longline. Python can "
            "import only one of them: rename yours."
        )


def _find_spider(spider: str, settings: ScrapySettings) -> type[Spider]:
    if not _is_file(spider):
        loader = get_spider_loader(settings)
        if spider not in (names := loader.list()):
            raise LonglineError(
                f"There is no spider named {spider}{did_you_mean(spider, [*names, *BUILT_IN])}. "
                "Give a spider's file, or run this inside its Scrapy project."
            )
        return loader.load(spider)
    found = list(iter_spider_classes(_import_file(Path(spider))))
    if len(found) != 1:
        listed = ", ".join(cls.name for cls in found)
        raise LonglineError(
            f"{spider} has several spiders ({listed}). Give the name of one, inside its project."
            if found
            else f"{spider} has no spider: no subclass of scrapy.Spider with a `name`."
        )
    return found[0]


def _import_file(path: Path) -> ModuleType:
    """A file in a package gets its real dotted name, so that its relative imports work."""
    if not path.is_file() or path.suffix != ".py":
        raise LonglineError(f"There is no Python file {path}.")
    root, parts = path.resolve().parent, [path.stem]
    while (root / "__init__.py").exists():
        root, parts = root.parent, [root.name, *parts]
    _add_to_path(root, spider_file=path)
    loaded = sys.modules.get(parts[0])
    is_hidden = loaded and root not in Path(loaded.__file__ or "/").parents
    if len(parts) == 1 and (is_hidden or path.stem in _OWN_PACKAGES or "." in path.stem):
        return import_file(path)
    if is_hidden:
        raise LonglineError(
            f"{path} is in a package named `{parts[0]}`, which another module hides. Rename it."
        )
    return importlib.import_module(".".join(parts))
