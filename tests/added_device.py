"""A conftest.py that adds a device, for inner runs."""

SLATE = """
import kernbench as kb

class Slate(kb.Device):
    name, framework, location = "slate", "numpy", "cpu"
    def synchronize(self):
        pass

def pytest_kernbench_devices():
    return [Slate()]
"""
