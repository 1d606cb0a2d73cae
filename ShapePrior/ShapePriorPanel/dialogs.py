"""File dialogs. Each function returns an empty value if the user cancels."""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _


def prompt_for_file(title: str, name_filter: str) -> str:
    """Return the path of an existing file. `name_filter` is in Qt's format, such as "Tables (*.csv)"."""
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", name_filter)


def prompt_for_table(title: str) -> str:
    """Return the path of an existing CSV or text file."""
    return prompt_for_file(title, _("Tables (*.csv *.tsv *.txt)"))


def prompt_for_files(title: str, name_filter: str) -> list[str]:
    """Return the paths of existing files that match the Qt `name_filter`."""
    return list(qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), title, "", name_filter))


def prompt_for_directory(title: str) -> str:
    """Return the path of an existing directory."""
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def prompt_for_output_path(title: str, default_name: str) -> str:
    """Return the path exactly as typed, filtering by the suffix of `default_name`.

    Appending a suffix afterwards could overwrite a file without the dialog's confirmation.
    """
    return qt.QFileDialog.getSaveFileName(
        slicer.util.mainWindow(), title, default_name, f"*{Path(default_name).suffix}"
    )
