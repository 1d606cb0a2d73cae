"""The model in use: a bundled one, or one stored as base64 in a text node, since a scene saves only standard nodes."""

import base64
import hashlib
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer

import ShapePriorLib as sp
from ShapePriorLib.worker.calls import CachedArgument

from .hierarchy import MODEL_DIGEST_ATTRIBUTE, exclude_stored_models
from .i18n import _
from .nodes import remove_node
from .settings import get_selected_node, read_settings, select_node, write_setting

DEFAULT_MODEL = "liver"
_MODEL_ROLE = "Model"


def store_model(content: bytes | None, name: str = "") -> None:
    """Store the `content` of a model file in the scene under `name`, and use it. None removes the stored model."""
    previous, node = get_selected_node(_MODEL_ROLE), None
    if content:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTextNode", name)
        node.SetForceCreateStorageNode(slicer.vtkMRMLTextNode.CreateStorageNodeAlways)
        node.SetText(base64.encodebytes(content).decode())
        node.SetAttribute(MODEL_DIGEST_ATTRIBUTE, hashlib.sha256(content).hexdigest())
        node.AddDefaultStorageNode()
        exclude_stored_models()
    select_node(_MODEL_ROLE, node)
    write_setting("bundled_model", "")
    remove_node(previous)


def get_stored_model_name() -> str | None:
    """Return the name of the model stored in the scene, in use or not, or None if there is none."""
    node = get_selected_node(_MODEL_ROLE)
    return node.GetName() if node else None


def get_bundled_name(organ: str = "") -> str:
    """Return the name of the bundled model to use, or an empty string if the stored model is in use.

    Here and below, `organ` names a bundled model that takes precedence over the chosen bundled one.
    """
    chosen_name = read_settings().bundled_model or ("" if get_selected_node(_MODEL_ROLE) else DEFAULT_MODEL)
    return chosen_name and (organ or chosen_name)


def get_model_name(organ: str = "") -> str:
    """Return the display name of the model in use."""
    return get_bundled_name(organ) or _get_stored_node().GetName()


def get_model_version(organ: str = "") -> str:
    """Return the name of the bundled model in use, or the SHA-256 digest of the stored one."""
    return get_bundled_name(organ) or _get_stored_node().GetAttribute(MODEL_DIGEST_ATTRIBUTE)


def get_model(organ: str = "") -> sp.Model:
    """Return the model in use. Raise `ShapePriorError` if the stored copy is unreadable."""
    name = get_bundled_name(organ)
    return load_bundled_model(name) if name else _decode_model(get_model_version())


def cache_model(organ: str = "") -> CachedArgument:
    """Return the model in use as an argument of a `Call`, which the worker keeps."""
    return CachedArgument("model", get_model_version(organ), lambda: get_model(organ))


load_bundled_model = cache(sp.load)


def _get_stored_node() -> slicer.vtkMRMLTextNode:
    """Return the stored model's node, which exists whenever `get_bundled_name` is empty."""
    return get_selected_node(_MODEL_ROLE)


@lru_cache(maxsize=1)
def _decode_model(version: str) -> sp.Model:
    with TemporaryDirectory() as directory:
        path = Path(directory, "model.shapeprior")
        try:
            path.write_bytes(base64.b64decode(_get_stored_node().GetText()))
            return sp.load(path)
        except (ValueError, sp.ShapePriorError) as error:
            message = _("The model saved in this scene cannot be read. Open a model file instead. ({cause})")
            raise sp.ShapePriorError(message.format(cause=str(error).removeprefix(f"{path}: "))) from error
