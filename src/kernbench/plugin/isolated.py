"""The worker behind a `Delegate`, for isolation and for counting."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import pickle
import sys
import warnings
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from kernbench.devices.sharing import pin
from kernbench.plugin import counting_worker, options
from kernbench.plugin.startup import session_of
from kernbench.plugin.stash_keys import OPTIONS, SUPERVISOR
from kernbench.workers import crash_context
from kernbench.workers.channel import Channel

# The supervisor chooses the tests, and writes every output.
_SWITCHED_OFF: dict[str, Any] = {
    **options.OFF_IN_A_WORKER,
    **dict.fromkeys(("xmlpath", "htmlpath", "report_log", "benchmark_histogram")),
    **dict.fromkeys(("lf", "failedfirst", "stepwise", "cacheclear", "usepdb", "forked"), False),
    **{"numprocesses": 0, "dist": "no", "tx": [], "distload": False, "maxfail": 0},
    "continue_on_collection_errors": True,
}
_OFF_FOR_COUNTING = dict.fromkeys(
    ("kernbench_gate", "kernbench_count", "kernbench_profile", "kernbench_stress"), False
) | {"no_cov": True}
# So that the stack is in the log before the supervisor gives up.
_DUMP_AT = 0.95


class Isolated:
    def __init__(self, channel: Channel, handed_file: Path) -> None:
        self._channel, self._handed_file = channel, handed_file
        self._handed: dict[str, Any] = {}
        self._log = os.dup(sys.stderr.fileno())
        self._config: pytest.Config

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config
    ) -> Generator[None, None, None]:
        """The slow imports come first, while the supervisor is busy with its own."""
        importlib.import_module("kernbench.plugin.session")
        self._channel.receive()
        self._handed = pickle.loads(self._handed_file.read_bytes())
        self._config, early_config.stash[SUPERVISOR] = early_config, self._handed
        crash_context.share(self._handed["board"])
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        vars(config.option).update(_SWITCHED_OFF)
        if "dumps" in self._handed:
            vars(config.option).update(_OFF_FOR_COUNTING)
        if config.option.basetemp:
            # It is emptied when first used, which would lose what an earlier worker left there.
            Path(config.option.basetemp).mkdir(parents=True, exist_ok=True)
            config.option.basetemp = str(Path(config.option.basetemp, f"worker-{os.getpid()}"))

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if terminal := config.pluginmanager.get_plugin("terminalreporter"):
            terminal._tw._file = Path(os.devnull).open("w")  # noqa: SIM115

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        self._channel.send(event="report", report=data)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            self._channel.send(
                event="warning",
                category=warning_message.category.__name__,
                text=str(warning_message.message),
                file=warning_message.filename,
                line=warning_message.lineno,
            )

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        reason = getattr(excinfo.value, "msg", "a test was interrupted")
        with suppress(ConnectionError):
            self._channel.send(
                event="exit", reason=reason, status=getattr(excinfo.value, "returncode", None)
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        ours, timeout = session_of(session.config), session.config.stash[OPTIONS].get("timeout")
        items = {item.nodeid: item for item in session.items}
        if "dumps" in self._handed:
            handed, timeout = self._handed, None
            ours.stand_in = counting_worker.stand_in(
                self._channel, handed["dumps"], handed["valgrind"]
            )
            ours.settings = replace(ours.settings, checks=False)
        if ours.counting:
            ours.counting.announce = self._stop_the_clock
        self._channel.send(event="ready")
        while (order := self._channel.receive())["do"] == "run":
            if order["test"] not in items:
                pytest.exit(f"the worker did not collect {order['test']}; give tests fixed ids")
            pin(order["cores"])
            if timeout:
                faulthandler.dump_traceback_later(_DUMP_AT * timeout, file=self._log)
            item = items[order["test"]]
            item.ihook.pytest_runtest_protocol(item=item, nextitem=items.get(order["next"]))
            faulthandler.cancel_dump_traceback_later()
            self._channel.send(event="finished", is_spoilt=ours.faults.has_broken_device)
        # Collecting garbage is most of the time that pytest and Python take to exit.
        gc.freeze()
        return True

    def _stop_the_clock(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._channel.send(event="counting")


def main(descriptor: str, handed_file: str, *arguments: str) -> int:
    isolated = Isolated(Channel.of_worker(descriptor), Path(handed_file))
    return int(pytest.main(list(arguments), [isolated]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
