"""Starting the plugins that record, judge and save a run's rows. None of them opens a device."""

from __future__ import annotations

import pytest

from kernbench.plugin.bridge import Bridge
from kernbench.plugin.gate.gate import Gate
from kernbench.plugin.options.command_line import PREFIX, as_usage_errors
from kernbench.plugin.output.progress import Progress
from kernbench.plugin.output.recorder import Recorder
from kernbench.plugin.output.saver import Saver
from kernbench.plugin.output.summary import Summary
from kernbench.plugin.stash_keys import OPTIONS, worker_input

_STARTED = pytest.StashKey[tuple[Recorder, Gate | None]]()


@as_usage_errors()
def start(config: pytest.Config) -> tuple[Recorder | None, Gate | None]:
    """Give the recorder and the gate, starting them once. Both need pytest-benchmark."""
    options = config.stash[OPTIONS]
    if not Bridge.is_available(config):
        for name in filter(options.get, ("gate", "report")):
            raise pytest.UsageError(f"{PREFIX}{name} needs the pytest-benchmark plugin; enable it")
        return None, None
    if _STARTED not in config.stash:
        if options.get("verdicts") and not options.get("gate"):
            raise pytest.UsageError(f"{PREFIX}verdicts has nothing to write; add {PREFIX}gate")
        recorder = Recorder(config)
        gate = Gate(config, recorder) if options.get("gate") else None
        plugins = [recorder, recorder.failures, gate]
        if worker_input(config) is None:
            saver = Saver(config, recorder)
            summary = Summary(config, recorder, saver, gate.conclusion if gate else lambda: None)
            plugins += [saver, summary, Progress(config, recorder.bridge)]
        config.stash[_STARTED] = recorder, gate
        for plugin in filter(None, plugins):
            config.pluginmanager.register(plugin)
    return config.stash[_STARTED]
