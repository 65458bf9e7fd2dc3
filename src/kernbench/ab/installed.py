"""The project's own installations in the environment, which a side must do without."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlparse

_DECLARED_NAME = re.compile(r"""(?:^|[(,])\s*name\s*=\s*["']?([\w.-]+)""", re.MULTILINE)


def files(projects: Sequence[Path], origins: Sequence[Path]) -> set[Path]:
    """Of each distribution that was installed from the user's folders, or has a project's name."""
    names = set()
    for path in (
        p / name for p in projects for name in ("pyproject.toml", "setup.py", "setup.cfg")
    ):
        with suppress(OSError):
            names |= set(map(_normal, _DECLARED_NAME.findall(path.read_text(errors="replace"))[:1]))
    ours = (d for d in distributions() if _folder_name(d) in names or _came_from(d, origins))
    return {Path(str(file.locate())).resolve() for each in ours for file in each.files or ()}


def disable_import_hooks(installed: set[Path]) -> None:
    """An editable install's hook comes before the import path, and leads to the user's build."""

    def is_ours(finder: object) -> bool:
        module = sys.modules.get(getattr(finder, "__module__", ""))
        return Path(getattr(module, "__file__", None) or "/").resolve() in installed

    sys.meta_path[:] = [finder for finder in sys.meta_path if not is_ours(finder)]
    sys.path_hooks[:] = [
        hook for hook in sys.path_hooks if not is_ours(getattr(hook, "__self__", hook))
    ]


def _came_from(distribution: Distribution, origins: Sequence[Path]) -> bool:
    url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
    source = Path(unquote(urlparse(url).path))
    return (
        url.startswith("file:")
        and source.is_dir()
        and any(map(source.resolve().is_relative_to, origins))
    )


def _folder_name(distribution: Distribution) -> str:
    """Reading the metadata of every distribution would take a good part of a second."""
    return _normal(Path(str(getattr(distribution, "_path", ""))).stem.partition("-")[0])


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
