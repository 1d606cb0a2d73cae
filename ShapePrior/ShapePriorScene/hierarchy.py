"""The module's nodes in the subject hierarchy. This runs at start-up, so it must not import numerical libraries."""

import slicer

MODEL_DIGEST_ATTRIBUTE = "ShapePrior.Digest"
_TEMPORARY_ITEM_ATTRIBUTE = "ShapePrior.Temporary"


def exclude_stored_models() -> None:
    """Exclude the text nodes that store models from the Data module's tree.

    A text node's tooltip there is its whole text, and laying out megabytes of it blocks the GUI thread.
    """
    attribute = slicer.vtkMRMLSubjectHierarchyConstants.GetSubjectHierarchyExcludeFromTreeAttributeName()
    for node in slicer.util.getNodesByClass("vtkMRMLTextNode"):
        if node.GetAttribute(MODEL_DIGEST_ATTRIBUTE):
            node.SetAttribute(attribute, "1")


def create_hierarchy_item(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Create an item for the hidden `node`. Slicer creates none, yet logs an error for each segment without one."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemAttribute(hierarchy.CreateItem(hierarchy.GetSceneItemID(), node), _TEMPORARY_ITEM_ATTRIBUTE, "1")


def clean_up_imported_scene() -> None:
    """Exclude models that version 0.1.0 stored, and remove the items of previews, which are saved without a node."""
    exclude_stored_models()
    hierarchy, items = slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(slicer.mrmlScene), list[int]()
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items)
    for item in items:
        if hierarchy.HasItemAttribute(item, _TEMPORARY_ITEM_ATTRIBUTE) and not hierarchy.GetItemDataNode(item):
            hierarchy.RemoveItem(item)
