"""Zero-copy conversion of a SimpleITK image to an array and a grid."""

import numpy as np
import SimpleITK as sitk

from ...arrays import Array
from ...errors import ShapePriorError
from ...geometry.grid import Grid

# Right and down on the screen in the sagittal, coronal and axial views, in LPS.
_VIEW_AXES = np.array([[[0, 1, 0], [0, 0, -1]], [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, 1, 0]]], float)


class _Buffer:
    """Keeps an image's voxels alive for numpy. SimpleITK's own view dangles once the image is freed or modified."""

    def __init__(self, image: sitk.Image, writable: bool) -> None:
        interface = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], not writable)}
        self.image = sitk.Image(image)


def get_array_view(image: sitk.Image, *, writable: bool = False) -> Array:
    """Return a `[z, y, x]` view of the voxels, which later modifications of `image` do not affect.

    Pass `writable=True` only for a new image, such as one from `copy_image`.
    """
    return np.asarray(_Buffer(image, writable))


def copy_image(image: sitk.Image) -> sitk.Image:
    """Return a deep copy of `image` with its metadata, which SimpleITK's copy-on-write would drop."""
    copy = sitk.Image(image)
    copy.MakeUnique()
    copy_metadata(image, copy)
    return copy


def get_text_field(image: sitk.Image, key: str) -> str:
    """Return the metadata of `image` under `key`, decoded by `decode_header_text`."""
    return decode_header_text(image.GetMetaData(key).encode(errors="surrogateescape"))


def decode_header_text(text: bytes) -> str:
    """Decode `text` as UTF-8, or else as Latin-1, in which Slicer 4.10 and earlier wrote segment names."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1")


def copy_metadata(image: sitk.Image, copy: sitk.Image) -> None:
    """Set the text metadata of `image` on `copy`, in place."""
    for key in filter(str.isprintable, image.GetMetaDataKeys()):
        text = get_text_field(image, key)
        if not text.startswith("[UNKNOWN_PRINT"):  # Skip ITK's internal entries, which are not text.
            copy.SetMetaData(key, text)


def get_layers_and_grid(image: sitk.Image, name: str) -> tuple[Array, Grid]:
    """Return the voxels (*grid.shape, L) of `image`, with L layers or colour channels, and their grid.

    A single-slice volume becomes 2D. Messages call the image `name`.
    """
    grid = Grid.from_image(image)
    if not (np.isfinite(grid.steps).all() and np.isfinite(grid.origin).all() and 0 < grid.voxel_size < np.inf):
        raise ShapePriorError(f"{name}: its spacing, origin or direction is zero, NaN or infinite")
    if "complex" in image.GetPixelIDTypeAsString() or "label" in image.GetPixelIDTypeAsString():
        raise ShapePriorError(f"{name}: its voxels are {image.GetPixelIDTypeAsString()}, not plain numbers")
    layers = get_array_view(image).reshape(*grid.shape, -1)
    if grid.dimension == 3 and 1 in grid.shape:
        axis = grid.shape.index(1)
        return layers.squeeze(axis), make_slice_grid(grid, axis)
    return layers, grid


def is_greyscale(layers: Array) -> bool:
    """Return whether `layers` (H, W, 3 or 4) is a 2D image with equal red, green and blue channels."""
    return layers.ndim == 3 and layers.shape[-1] in (3, 4) and bool(np.all(layers[..., 1:3] == layers[..., :1]))


def make_slice_grid(grid: Grid, axis: int) -> Grid:
    """Return the 2D grid of a single slice in radiological orientation, to match a bitmap of the same slice."""
    steps = np.delete(grid.steps, axis, 0)
    view = _VIEW_AXES[np.argmax(np.abs(np.cross(*steps)))]
    left, _, right = np.linalg.svd(view @ np.linalg.pinv(steps) @ steps, full_matrices=False)
    axes = (left @ right).T
    return Grid(grid.shape[:axis] + grid.shape[axis + 1 :], grid.origin @ axes, steps @ axes)
