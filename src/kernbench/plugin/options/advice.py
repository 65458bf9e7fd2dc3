"""How an error words its fix under pytest: as an option or a marker."""

from __future__ import annotations

from kernbench.plugin.options.command_line import PREFIX
from kernbench.support.advice import Advice


class PytestAdvice(Advice):
    def setting(self, name: str, value: str) -> str:
        return f"use {PREFIX}{name}={value}"

    def device(self, name: str) -> str:
        kind = name.partition(":")[0]
        return f"mark the test @pytest.mark.kernbench(devices=[{kind!r}])"
