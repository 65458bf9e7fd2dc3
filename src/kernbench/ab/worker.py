"""One side's pytest process. It runs the tests that the controller names, one at a time."""

from __future__ import annotations

import gc
import json
import sys
from collections.abc import Callable, Generator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from kernbench.ab.inspector import Inspector
from kernbench.plugin import options
from kernbench.workers import crash_context
from kernbench.workers.channel import PROTOCOL, Channel

if TYPE_CHECKING:
    from kernbench.call.call import Call
    from kernbench.config.settings import Settings
    from kernbench.engine.origin import Origin
    from kernbench.engine.outcome import Outcome

# The project may save or gate by default; here there are no rows for that.
_SWITCHED_OFF: dict[str, Any] = {
    **options.OFF_IN_A_WORKER,
    **dict.fromkeys(
        ("kernbench_gate", "kernbench_profile", "kernbench_isolate", "kernbench_count"), False
    ),
    "benchmark_compare": None,
}


class SideRunner:
    def __init__(self, channel: Channel, inspector: Inspector) -> None:
        self._channel, self._inspector = channel, inspector
        self._wanted: list[str] | None = None
        self._failures: list[str] = []
        self._skipped = False

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config
    ) -> Generator[None, None, None]:
        """A project that isolates by default would start a worker here for nothing."""
        early_config.known_args_namespace.kernbench_isolate = False
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        for name, value in _SWITCHED_OFF.items():
            setattr(config.option, name, value)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            cause = crash.message if crash else report.longreprtext
            if crash and cause == "AssertionError":
                cause += f" at {Path(crash.path).name}:{crash.lineno}"
            self._failures.append(cause)
        self._skipped = self._skipped or report.skipped

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        from kernbench.devices.sharing import pin
        from kernbench.plugin.startup import session_of
        from kernbench.support.limits import allowed_cores

        if session.testsfailed:
            raise session.Interrupted("its tests could not be collected")
        ours = session_of(session.config)
        ours.stand_in = self._stand_in
        items = {item.nodeid: item for item in session.items if _uses(item, "benchmark")}
        self._prove()
        self._channel.send(event="collected", protocol=PROTOCOL, tests=list(items))
        # Both sides pick the same cores, so whatever slows those slows both.
        pin(allowed_cores()[-ours.settings.threads :])
        while (order := self._channel.receive())["do"] == "run":
            self._wanted, self._failures, self._skipped = order["rows"], [], False
            item, following = items[order["test"]], items.get(order["next"])
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            self._prove()
            failure = next(iter(self._failures), None)
            failed = {
                r.name: f"{r.status}: {r.cause}" for r in ours.bridge.failed_rows(item.nodeid)
            }
            self._channel.send(
                event="finished",
                failure=failure,
                skipped=self._skipped,
                failed=failed,
                is_spoilt=ours.faults.has_broken_device,
                **self._inspector.binaries(),
            )
        # Collecting garbage is most of the time that pytest and Python take to exit.
        gc.freeze()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Function) -> None:
        """A plain `benchmark(fn, ...)` is timed as an unchecked kernel on the CPU."""
        from kernbench.call.call import Call
        from kernbench.devices.cpu import HOST
        from kernbench.engine import core
        from kernbench.engine.origin import Origin
        from kernbench.plugin.startup import session_of

        ours = session_of(item.config)

        def time(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            kernel = partial(fn, *args, **kwargs)
            call = Call.parse(kernel, (), {"reference": None}, HOST)
            origin = Origin(item.nodeid, item.name, item.name)
            return core.bench(call, ours.settings, origin, stand_in=self._stand_in).output

        if not _uses(item, "kernbench"):
            ours.bridge.divert(item.funcargs["benchmark"], time)

    def _stand_in(
        self, outcomes: list[Outcome], call: Call, settings: Settings, origin: Origin
    ) -> None:
        from kernbench.ab.serving import Server

        named = ((origin.row_name(call, outcome.name), outcome) for outcome in outcomes)
        wanted = {
            row: outcome for row, outcome in named if self._wanted is None or row in self._wanted
        }
        if wanted:
            try:
                Server(wanted, call, settings).serve(self._channel)
            except ConnectionError:
                pytest.exit("the controller is gone")

    def _prove(self) -> None:
        if intruder := self._inspector.intruder():
            self._channel.send(event="foreign", what=intruder)
            pytest.exit("imported the other side's code")


def _uses(item: pytest.Item, fixture: str) -> bool:
    return fixture in getattr(item, "fixturenames", ())


def main(descriptor: str, folders: str, *arguments: str) -> int:
    root, *foreign = map(Path, json.loads(folders))
    # An earlier release's controller does not ask what was running.
    if (board := root.with_suffix(".whereabouts")).exists():
        crash_context.share(str(board))
    worker = SideRunner(Channel.of_worker(descriptor), Inspector(root, foreign))
    forced = ["--benchmark-only", "--benchmark-enable", *(["-n0"] if find_spec("xdist") else [])]
    # No bytecode may be written, so every process would rewrite every plugin: half its start.
    pytest.Config._mark_plugins_for_rewrite = lambda *_: None  # type: ignore[method-assign]
    return int(pytest.main([*arguments, *forced], plugins=[worker]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
