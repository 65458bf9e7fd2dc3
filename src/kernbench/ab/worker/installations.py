"""Finding the project's installations in the environment, which a worker must do without."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from kernbench.ab.checkout.project_layout import PROJECT_FILES, text_of

_DECLARED_NAME = re.compile(r"""(?:^|[(,])\s*name\s*=\s*["']?([\w.-]+)""", re.MULTILINE)


def files(projects: Sequence[Path], origins: Sequence[Path]) -> set[Path]:
    """List the files of each distribution that has a project's name or came from `origins`."""
    declared = (
        _DECLARED_NAME.search(text_of(p / name)) for p in projects for name in PROJECT_FILES
    )
    names = {canonicalize_name(match[1]) for match in declared if match}
    ours = (d for d in distributions() if _folder_name(d) in names or _came_from(d, origins))
    return {Path(str(file.locate())).resolve() for each in ours for file in each.files or ()}


def disable_import_hooks(installed: set[Path]) -> None:
    """Remove the hooks of editable installs, which come first and lead to the user's build."""

    def is_ours(finder: object) -> bool:
        module = sys.modules.get(getattr(finder, "__module__", ""))
        return Path(getattr(module, "__file__", None) or "/").resolve() in installed

    sys.meta_path[:] = [finder for finder in sys.meta_path if not is_ours(finder)]
    sys.path_hooks[:] = [
        hook for hook in sys.path_hooks if not is_ours(getattr(hook, "__self__", hook))
    ]


def _came_from(distribution: Distribution, origins: Sequence[Path]) -> bool:
    url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
    source = Path(unquote(urlparse(url).path)).resolve()
    return url.startswith("file:") and source.is_dir() and any(map(source.is_relative_to, origins))


def _folder_name(distribution: Distribution) -> str:
    """Take a distribution's name from its folder, since reading all metadata is slow."""
    return canonicalize_name(Path(str(getattr(distribution, "_path", ""))).stem.partition("-")[0])
