import pytest
from fakes.availability import SCENE_PACKAGES, create_skip_collector


def pytest_pycollect_makemodule(module_path, parent):
    return create_skip_collector(SCENE_PACKAGES, module_path, parent)


@pytest.fixture(autouse=True)
def scene():
    from fakes.headless import open_checked_scene

    with open_checked_scene() as empty_scene:
        yield empty_scene


@pytest.fixture
def logic():
    from ShapePriorScene.logic import ShapePriorLogic

    return ShapePriorLogic()
