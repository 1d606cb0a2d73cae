"""Skipping of test files whose packages have no wheel for this platform or Python version."""

from importlib.util import find_spec

import pytest

SCENE_PACKAGES = ("slicer_core",)
WIDGET_PACKAGES = ("slicer_core", "PySide6")


def find_missing_packages(packages):
    return [name for name in packages if find_spec(name) is None]


def create_skip_collector(packages, module_path, parent):
    """Return a collector that skips `module_path` without importing it, or None if all `packages` are installed."""

    class SkippedModule(pytest.Module):
        def collect(self):
            pytest.skip(f"needs {', '.join(find_missing_packages(packages))}")

    return SkippedModule.from_parent(parent, path=module_path) if find_missing_packages(packages) else None
