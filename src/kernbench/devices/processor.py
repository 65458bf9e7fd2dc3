"""The name of the host's processor. Times from two names are not compared."""

from __future__ import annotations

import platform
from functools import cache
from pathlib import Path

_CPUINFO = Path("/proc/cpuinfo")


@cache
def name() -> str:
    listing = _CPUINFO.read_text() if _CPUINFO.exists() else ""
    return name_from(listing, platform.system())


def name_from(listing: str, system: str) -> str:
    """Name the processor from `listing`, the text of Linux's /proc/cpuinfo."""
    fields: dict[str, list[str]] = {}
    for key, _, value in (line.partition(":") for line in listing.splitlines()):
        fields.setdefault(key.strip(), []).append(value.strip())
    if "CPU part" in fields:
        # ARM's cores are known by number. A chip may mix two kinds, which the brand leaves out.
        kinds = sorted(
            set(map("/".join, zip(fields["CPU implementer"], fields["CPU part"], strict=True)))
        )
        return f"{_brand()} ({', '.join(kinds)})"
    if "model name" not in fields:
        return platform.processor() if system == "Windows" else _brand()
    brand, family, model = (
        fields.get(key, [""])[0] for key in ("model name", "cpu family", "model")
    )
    # Hypervisors give different generations one name, such as "AMD EPYC".
    vague = family and model and not any(character.isdigit() for character in brand)
    return f"{brand} (family {family}, model {model})" if vague else brand


def _brand() -> str:
    """Ask for the brand of a processor that Linux does not name. That takes a quarter second."""
    import cpuinfo

    return str(cpuinfo.get_cpu_info().get("brand_raw") or platform.machine())
