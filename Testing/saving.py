"""Test label maps, and writers for the file variants that users' tools produce.

NIfTI is encoded here independently of the library's writer.
"""

import gzip
import struct
from itertools import permutations, product

import numpy as np
import SimpleITK as sitk

from ShapePriorLib.geometry.grid import Grid, Volume

ORIENTATIONS = list(product(permutations(range(3)), product((False, True), repeat=3)))
NIFTI_TYPES = {"u1": 2, "i2": 4, "i4": 8, "f4": 16, "f8": 64, "u2": 512, "i8": 1024}


def make_asymmetric_mask(shape=(18, 22, 26), dtype=np.uint8):
    """Return an asymmetric label map on an anisotropic grid, so that any flip or swap of axes is detectable."""
    z, y, x = np.indices(shape) / np.reshape(shape, (3, 1, 1, 1))
    inside = (x - 0.45) ** 2 + (y - 0.5) ** 2 + (z - 0.55) ** 2 < 0.1
    inside &= x + 0.5 * y - 0.3 * z < 0.75
    image = sitk.GetImageFromArray(inside.astype(dtype))
    image.SetSpacing((1.5, 2.0, 3.0))
    image.SetOrigin((-40.0, 12.0, 300.0))
    return image


def make_image_like(image, voxels):
    """Return an image of `voxels` with the geometry of `image`."""
    result = sitk.GetImageFromArray(voxels, isVector=voxels.ndim > image.GetDimension())
    result.CopyInformation(image)
    return result


def reorient_image(image, order, flips):
    """Return `image` with its axes permuted by `order` and reversed by `flips`, at the same world positions."""
    return sitk.Flip(sitk.PermuteAxes(image, order), flips)


def get_organ_points(segment):
    """Return the world positions (N, d) of the organ's voxels, in an order independent of the storage order."""
    block = segment.organ.to_volume(segment.grid)
    points = block.grid.to_world(np.argwhere(block.voxels))
    return points[np.argsort(points @ [1, np.pi * 1e2, np.e * 1e4][: points.shape[1]])]


def shear_image(image, shear):
    """Return `image` with each slice offset along y by `shear` slice spacings per slice from the middle one."""
    volume = Volume.from_image(image)
    steps, offset = volume.grid.steps.copy(), shear * volume.grid.spacing[0] * np.array([0, 1, 0])
    steps[0] += offset
    origin = volume.grid.origin - offset * (volume.grid.shape[0] - 1) / 2
    return Volume(volume.voxels, Grid(volume.grid.shape, origin, steps)).to_image()


def encode_nifti(image, *, order="<", slope=1.0, intercept=0.0, extra_axes=(), extension=b"", size=None):
    """Return `image` as NIfTI bytes with an sform and no qform, as nibabel writes it."""
    voxels, grid = sitk.GetArrayFromImage(image), Grid.from_image(image)
    sizes = [*(size or image.GetSize()), *extra_axes]
    header = bytearray(352)
    struct.pack_into(order + "i", header, 0, 348)
    struct.pack_into(order + "8h", header, 40, len(sizes), *sizes, *[1] * (7 - len(sizes)))
    struct.pack_into(order + "2h", header, 70, NIFTI_TYPES[voxels.dtype.str[1:]], 8 * voxels.itemsize)
    struct.pack_into(order + "8f", header, 76, 1, *image.GetSpacing(), 1, 1, 1, 1)
    if extension:
        header[348] = 1
        header += struct.pack(order + "2i", 64, 6) + extension.ljust(56)
    struct.pack_into(order + "3f", header, 108, len(header), slope, intercept)
    struct.pack_into(order + "h", header, 254, 2)
    ras = np.c_[grid.steps[::-1].T, grid.origin] * [[-1], [-1], [1]]
    struct.pack_into(order + "12f", header, 280, *ras.ravel())
    header[344:348] = b"n+1\0"
    return bytes(header) + voxels.astype(voxels.dtype.newbyteorder(order)).tobytes()


def save_nifti(image, path, **options):
    data = encode_nifti(image, **options)
    path.write_bytes(gzip.compress(data, 1) if path.suffix.lower() == ".gz" else data)
    return path


def save_image(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path), True)
    return path


def make_segmentation(image, segments):
    """Return a `.seg.nrrd` image on the grid of `image`, from (name, layer, value, mask) for each of `segments`."""
    layers = np.zeros((*image.GetSize()[::-1], 1 + max(layer for _, layer, _, _ in segments)), np.uint8)
    for _, layer, value, mask in segments:
        layers[..., layer][mask] = value
    result = make_image_like(image, layers if layers.shape[-1] > 1 else layers[..., 0])
    for index, (name, layer, value, mask) in enumerate(segments):
        extent = " ".join(f"{axis.min()} {axis.max()}" for axis in np.nonzero(mask)[::-1])
        fields = {"ID": f"Segment_{index}", "Name": name, "Layer": layer, "LabelValue": value, "Extent": extent}
        fields |= {"Color": f"0.5 0.25 0.{index}", "Tags": f"TerminologyEntry:Anatomy~SCT^{index}^{name}|"}
        for key, text in fields.items():
            result.SetMetaData(f"Segment{index}_{key}", str(text))
    return result


def make_format_writers(image):
    """Return writers of the binary mask `image`, by variant name.

    Each takes a directory, and returns the path that it wrote and the label to select.
    """
    is_organ = sitk.GetArrayFromImage(image) != 0

    def make_image(dtype, value):
        return make_image_like(image, (is_organ * value).astype(dtype))

    def make_renaming_writer(name, suffix):
        return lambda directory: (save_image(image, directory / f"plain{suffix}").rename(directory / name), None)

    def make_itk_writer(name, get_image=lambda: image, label=None):
        return lambda directory: (save_image(get_image(), directory / name), label)

    def make_nifti_writer(name="a.nii.gz", get_image=lambda: image, label=None, **options):
        return lambda directory: (save_nifti(get_image(), directory / name, **options), label)

    def write_gzip_blocks(directory):
        data = encode_nifti(image)
        (directory / "a.nii.gz").write_bytes(gzip.compress(data[:999], 1) + gzip.compress(data[999:], 1))
        return directory / "a.nii.gz", None

    def write_beside_decoy(directory):
        save_image(make_image_like(image, (~is_organ).astype(np.uint8)), directory / "a.nii")
        return save_image(image, directory / "a.nii.gz"), None

    def make_layered_image():
        shifted = np.roll(is_organ, is_organ.shape[2] // 8, axis=2)
        return make_segmentation(image, [("Region of interest", 0, 1, shifted), ("Liver", 1, 1, is_organ)])

    return {
        **{
            f"format {suffix}": make_itk_writer(f"a{suffix}")
            for suffix in (".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr")
        },
        "stored as 255": make_itk_writer("a.nii.gz", lambda: make_image(np.uint8, 255)),
        "16 bits": make_itk_writer("a.nii.gz", lambda: make_image(np.int16, 300), 300),
        "64 bits": make_nifti_writer(get_image=lambda: make_image(np.int64, 1)),
        "floats": make_itk_writer("a.nii.gz", lambda: make_image(np.float32, 1), "1"),
        "doubles, uncompressed": make_nifti_writer("a.nii", lambda: make_image(np.float64, 1)),
        "scaled by the header": make_nifti_writer(
            get_image=lambda: make_image(np.uint8, 255), label=1, slope=1.0001 / 255
        ),
        "unset scaling": make_nifti_writer(slope=np.nan, intercept=np.nan),
        "big-endian": make_nifti_writer(get_image=lambda: make_image(np.int16, 1), label=1, order=">"),
        "trailing axis": make_nifti_writer(extra_axes=[1]),
        "two trailing axes": make_nifti_writer("a.nii", extra_axes=[1, 1]),
        "trailing axis, NRRD": make_itk_writer("a.nrrd", lambda: sitk.JoinSeries([image])),
        "header extension": make_nifti_writer(extension=b"<labels/>"),
        "gzip in blocks": write_gzip_blocks,
        "another file without .gz": write_beside_decoy,
        "upper case": make_renaming_writer("A.NII.GZ", ".nii.gz"),
        "mixed case": make_renaming_writer("a.Nii.gz", ".nii.gz"),
        "upper-case MHA": make_renaming_writer("A.MHA", ".mha"),
        "compressed but named .nii": make_renaming_writer("a.nii", ".nii.gz"),
        "uncompressed but named .gz": make_renaming_writer("a.nii.gz", ".nii"),
        "spaces and scripts": make_renaming_writer("肝臓 Печень #1 (é).nii.gz", ".nii.gz"),
        "spaces and scripts, detached": make_itk_writer("肝臓 é 2.mhd"),
        "overlapping layers": make_itk_writer("a.seg.nrrd", make_layered_image, "LIVER"),
        "named after the organ": make_itk_writer("liver.nii.gz", label="Liver"),
    }
