"""Which tests run: one for each device and each case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator
from pathlib import Path

import pytest

from kernbench.devices.registry import Registry
from kernbench.devices.torch_cuda import TorchCudaDevice
from kernbench.errors import UsageError, unknown
from kernbench.plugin import bridge
from kernbench.plugin.options import marker as markers
from kernbench.plugin.options.marker import Marker
from kernbench.plugin.stash_keys import IS_LEFT_OUT, OPTIONS, uses
from kernbench.results import node_ids
from kernbench.suite import case as cases
from kernbench.suite import reader
from kernbench.suite.case import Case
from kernbench.suite.grid import KernelSuite

MOST_CASES = 100_000
_SUITE_NAMES = ("suite.yaml", "suite.yml")


class Selection:
    """A plugin that parametrizes tests by device and case, and applies `--kernbench-filter`."""

    def __init__(self, config: pytest.Config, registry: Registry) -> None:
        self._config, self._registry, options = config, registry, config.stash[OPTIONS]
        self._named_devices = [registry.get(name).name for name in options.get("device", [])]
        self.devices = list(dict.fromkeys(self._named_devices)) or registry.defaults()
        self._kernels, self._named_suite = options.get("filter", []), options.get("suite")
        self._size = options.get("level", "default"), options.get("max-size")
        self._suites: dict[Path, dict[str, KernelSuite]] = {}
        self._counts: Counter[str] = Counter()
        self._kernels_seen: set[str] = set()
        self._leaving_out: list[pytest.Mark] = []
        self._without_cases: set[str] = set()
        if self._named_suite:
            self._suite(self._named_suite)

    def pytest_report_collectionfinish(self) -> list[str]:
        if self._config.get_verbosity() < 0:
            return []
        used = [self._registry.get(name) for name in self.devices]
        lines = ["kernbench: " + ", ".join(f"{d} ({d.describe()['hardware']})" for d in used)]
        if not self._named_devices and (problem := self._registry.why_cuda_is_no_default()):
            lines.append(f"kernbench: not using cuda: {problem}")
        for gpu in (each for each in used if isinstance(each, TorchCudaDevice)):
            lines.append(f"kernbench: PyTorch drives {gpu}, since {gpu.why_not_cupy}")
        return lines

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        if (total := self._counts.total()) > MOST_CASES:
            kernel, count = self._counts.most_common(1)[0]
            raise pytest.UsageError(
                f"this grid has {total:,} cases ({count:,} of them for {kernel}), and at most "
                f"{MOST_CASES:,} can be run; lower --kernbench-max-size, pick a kernel with "
                "--kernbench-filter, or give the suite file's ranges a step"
            )
        if self._kernels:
            self._keep_filtered(items)
        for item in items:
            skips = item.iter_markers("skip")
            has_no_case = node_ids.function(item.nodeid) in self._without_cases
            item.stash[IS_LEFT_OUT] = has_no_case or any(m in self._leaving_out for m in skips)
        yield
        if self._config.stash[OPTIONS].get("gate"):
            for item in (item for item in items if uses(item, "kerncheck")):
                bridge.run_despite_benchmark_only(item)

    def _leave_out(self, reason: str) -> list[pytest.MarkDecorator]:
        """Give the mark that skips a test which this run does not ask for."""
        skip = pytest.mark.skip(reason=reason)
        if skip.mark not in self._leaving_out:
            self._leaving_out.append(skip.mark)
        return [skip]

    def _keep_filtered(self, items: list[pytest.Item]) -> None:
        for name in self._kernels:
            if name not in self._kernels_seen:
                known = sorted(self._kernels_seen) or ["(no test is marked with a kernel)"]
                raise pytest.UsageError(unknown("--kernbench-filter", name, known))
        wanted = [markers.read(i, self._registry).kernel in self._kernels for i in items]
        dropped = [item for item, keep in zip(items, wanted, strict=True) if not keep]
        items[:] = [item for item, keep in zip(items, wanted, strict=True) if keep]
        self._config.hook.pytest_deselected(items=dropped)

    def parametrize(self, metafunc: pytest.Metafunc, names: list[str]) -> None:
        """Parametrize a test over `names`: our fixtures that it uses and leaves to us."""
        marker = markers.read(metafunc.definition, self._registry)
        if marker.kernel is not None:
            self._kernels_seen.add(marker.kernel)
        if self._kernels and marker.kernel not in self._kernels:
            return
        devices, skip = self._devices_for(marker)
        if "case" not in names or marker.kernel is None:
            if "device" in names:
                params = [pytest.param(name, marks=skip) for name in devices]
                metafunc.parametrize("device", params, indirect=True)
            return
        found = self._cases(metafunc.definition.path, marker.kernel)
        if not found:
            self._without_cases.add(metafunc.definition.nodeid)
        if "device" not in names:
            metafunc.parametrize(
                "case", found, indirect=True, ids=list(map(cases.label, found)) or None
            )
            return
        pairs = [(case, name) for case in found for name in devices if cases.runs_on(case, name)]
        if found and not pairs:
            pairs = [(found[0], devices[0])]
            skip = self._leave_out("the suite file lists it for other devices only")
        params = [pytest.param(c, d, id=f"{cases.label(c)}-{d}", marks=skip) for c, d in pairs]
        metafunc.parametrize(("case", "device"), params, indirect=True)

    def _devices_for(self, marker: Marker) -> tuple[list[str], list[pytest.MarkDecorator]]:
        """Give a test's devices; or one that it wants, with the mark that skips it there."""
        allowed = [name for name in self.devices if marker.allows(name)]
        if marker.devices and not self._named_devices:
            allowed = [name for name in marker.devices if not self._registry.problem(name)]
        if allowed or not marker.devices:
            return allowed, []
        wanted = marker.devices[0]
        if self._named_devices:
            return [wanted], self._leave_out(f"needs {wanted}: not in --kernbench-device")
        problem = self._registry.problem(wanted)
        return [wanted], [pytest.mark.skip(reason=f"needs {wanted}: {problem}")]

    def _cases(self, module: Path, kernel: str) -> list[Case]:
        path = self._named_suite or self._nearest_suite(module)
        suite = self._suite(path)
        if kernel not in suite:
            # Someone's own file lists the kernels that they want run.
            if self._named_suite and kernel not in self._kernels:
                return []
            raise UsageError(f"{path} has an {unknown('kernel', kernel, suite)}, or add it there")
        self._counts[kernel] += suite[kernel].count(*self._size)
        return suite[kernel].cases(*self._size) if self._counts.total() <= MOST_CASES else []

    def _nearest_suite(self, module: Path) -> Path:
        for folder in module.parents:
            for name in _SUITE_NAMES:
                if (folder / name).is_file():
                    return folder / name
            if folder == self._config.rootpath:
                break
        raise UsageError("found no suite.yaml; put one beside the test, or pass --kernbench-suite")

    def _suite(self, path: Path) -> dict[str, KernelSuite]:
        if path not in self._suites:
            self._suites[path] = reader.read(path, self._registry.known_name)
        return self._suites[path]
