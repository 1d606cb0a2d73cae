import pytest
from fakes.availability import WIDGET_PACKAGES, create_skip_collector, find_missing_packages

if not find_missing_packages(WIDGET_PACKAGES):
    from fakes import application

    application.install_fakes()


def pytest_pycollect_makemodule(module_path, parent):
    return create_skip_collector(WIDGET_PACKAGES, module_path, parent)


@pytest.fixture(scope="session")
def context():
    """The module's shared state. Its worker processes are reused across tests."""
    import slicer

    from ShapePriorPanel.bench import shared_bench

    yield shared_bench()
    slicer.app.aboutToQuit.emit()


@pytest.fixture(autouse=True)
def scene(context):
    from fakes.headless import open_checked_scene

    from ShapePriorScene.case_list import CaseList

    with open_checked_scene() as empty_scene:
        context.case_list, context.logic.cohort = CaseList(), None
        yield empty_scene


@pytest.fixture
def panel(scene):
    from fakes.gui_driver import open_panel

    with open_panel() as driver:
        yield driver
