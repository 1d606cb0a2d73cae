"""Image file suffixes, and the SimpleITK reader for each. A new image format is registered here."""

from pathlib import Path

from ..atomic import FilePath

NIFTI_SUFFIXES = (".nii.gz", ".nii")
NRRD_SUFFIXES = (".seg.nrrd", ".seg.nhdr", ".nrrd", ".nhdr")
META_IMAGE_SUFFIXES = (".mha", ".mhd")
DICOM_SUFFIXES = (".seg.dcm", ".dcm")
BITMAP_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
WRITABLE_SUFFIXES = (*NIFTI_SUFFIXES, *NRRD_SUFFIXES, *META_IMAGE_SUFFIXES, ".png", ".tif", ".tiff")

IMAGE_IO = {
    **dict.fromkeys((*NIFTI_SUFFIXES, ".hdr"), "NiftiImageIO"),
    **dict.fromkeys(NRRD_SUFFIXES, "NrrdImageIO"),
    **dict.fromkeys(META_IMAGE_SUFFIXES, "MetaImageIO"),
    **dict.fromkeys((".gipl.gz", ".gipl"), "GiplImageIO"),
    **dict.fromkeys((".tif", ".tiff"), "TIFFImageIO"),
    **dict.fromkeys((".jpg", ".jpeg"), "JPEGImageIO"),
    **dict.fromkeys(DICOM_SUFFIXES, "GDCMImageIO"),
    ".png": "PNGImageIO",
    ".bmp": "BMPImageIO",
    ".mnc": "MINCImageIO",
    ".mrc": "MRCImageIO",
    ".vtk": "VTKImageIO",
}
"""The SimpleITK ImageIO for each suffix. SimpleITK's own detection fails on suffixes in another letter case."""


def get_image_suffix(path: FilePath) -> str:
    """Return the full image suffix of `path` in lower case, such as ".nii.gz", or "" if it has none."""
    name = Path(path).name.lower()
    return next((suffix for suffix in IMAGE_IO if name.endswith(suffix)), "")


def get_stem(path: FilePath) -> str:
    """Return the file name of `path` without its suffix: "liver" for "liver.nii.gz". A directory has no suffix."""
    if Path(path).is_dir():
        return Path(path).name
    suffix = get_image_suffix(path)
    return Path(path).name[: -len(suffix)] if suffix else Path(path).stem
