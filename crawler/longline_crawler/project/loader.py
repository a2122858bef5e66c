"""Finding a user's spider and the settings of its Scrapy project."""

import importlib
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from types import ModuleType

from scrapy import Spider
from scrapy.settings import Settings as ScrapySettings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.conf import closest_scrapy_cfg, get_config
from scrapy.utils.project import get_project_settings
from scrapy.utils.spider import iter_spider_classes

from longline_shared.errors import LonglineError
from longline_shared.loading import import_file
from longline_shared.migration.imports import explaining_old_imports
from longline_shared.protocol.commands import BUILT_IN_SPIDERS
from longline_shared.settings import did_you_mean

_NOT_THE_USERS = (
    "<frozen ",
    *(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib", "platlib")),
    *(f"{files(name)}/" for name in ("longline", "longline_crawler", "longline_shared")),
)


@contextmanager
def importing_users_code() -> Iterator[None]:
    """Report an error by the user's own frames. One that has none keeps its whole traceback."""
    try:
        with explaining_old_imports():
            yield
    except LonglineError:
        raise
    except Exception as error:
        if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
            place = f"{error.filename}, line {error.lineno}"
            raise LonglineError(f"{place}: {type(error).__name__}: {error.msg}") from None
        frames = traceback.extract_tb(error.__traceback__)
        if not (own := [f for f in frames if not f.filename.startswith(_NOT_THE_USERS)]):
            raise
        lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
        raise LonglineError(f"Cannot load the spider:\n{''.join(lines).rstrip()}") from None


def _is_file(spider: str) -> bool:
    return spider.endswith(".py") or os.sep in spider


def project_settings(spider: str) -> ScrapySettings:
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
        sys.path.insert(0, str(Path(config).parent.resolve()))
    module = os.environ.get("SCRAPY_SETTINGS_MODULE", "")
    try:
        return get_project_settings()
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise LonglineError(
            f"The settings module {module} cannot be found. Check scrapy.cfg, "
            "SCRAPY_SETTINGS_MODULE and PYTHONPATH."
        ) from None


def all_spiders(settings: ScrapySettings) -> list[type[Spider]]:
    loader = get_spider_loader(settings)
    if not (names := sorted(loader.list())):
        raise LonglineError("There are no spiders here. Run --all-spiders inside a Scrapy project.")
    return [loader.load(name) for name in names]


def find_spider(spider: str, settings: ScrapySettings) -> type[Spider]:
    if not _is_file(spider):
        loader = get_spider_loader(settings)
        if spider not in (names := loader.list()):
            hint = did_you_mean(spider, [*names, *BUILT_IN_SPIDERS])
            raise LonglineError(
                f"There is no spider named {spider}{hint}. Give a spider's file, or run this "
                "inside its Scrapy project."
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
    sys.path.insert(0, str(root))
    loaded = sys.modules.get(parts[0])
    is_hidden = loaded and root not in Path(loaded.__file__ or "/").parents
    if len(parts) == 1 and (is_hidden or "." in path.stem):
        return import_file(path)
    if is_hidden:
        raise LonglineError(
            f"{path} is in a package named `{parts[0]}`, which another module hides. Rename it."
        )
    return importlib.import_module(".".join(parts))
