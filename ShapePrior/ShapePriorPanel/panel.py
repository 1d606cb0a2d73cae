"""The module's panel: the model, and a tab for each of the three tasks."""

from typing import Protocol

import qt
from slicer.i18n import tr as _

from .bench import ModuleContext
from .controls import Form
from .sections.analysis import AnalysisSection
from .sections.build import BuildSection
from .sections.cases import CasesSection
from .sections.check import CheckSection
from .sections.explore import ExploreSection
from .sections.model import ModelSection
from .sections.refine import RefineSection


class Section(Protocol):
    """A part of the panel."""

    widget: qt.QWidget

    def refresh(self) -> None:
        """Update `widget` from the scene."""


class Panel:
    def __init__(self, context: ModuleContext, layout: qt.QBoxLayout) -> None:
        self._context, self._explore, self._refine = context, ExploreSection(context), RefineSection(context)
        # A QTabWidget would make every page as tall as the tallest.
        self._tab_bar, self._pages, model = qt.QTabBar(), list[qt.QWidget](), ModelSection(context)
        self._sections: list[Section] = [model]
        layout.addWidget(self._tab_bar)
        layout.addWidget(model.widget)
        sections_by_tab: dict[str, list[Section]] = {
            _("Fix or finish"): [self._refine],
            _("Check a directory"): [CheckSection(context, lambda: self._tab_bar.setCurrentIndex(0))],
            _("Build and explore"): [
                CasesSection(context),
                BuildSection(context),
                self._explore,
                AnalysisSection(context),
            ],
        }
        for title, sections in sections_by_tab.items():
            page = Form()
            page.add_rows(*(section.widget for section in sections))
            layout.addWidget(page.widget)
            self._tab_bar.addTab(title)
            self._pages.append(page.widget)
            self._sections += sections
        layout.addStretch(1)
        self._tab_bar.connect("currentChanged(int)", self._show_page)
        self._show_page(0)

    def enter(self) -> None:
        """Start observing the scene, and start the fitting process ahead of the first request."""
        self._context.subscribe(self._refresh_sections)
        self._context.fitter.start_process()

    def exit(self) -> None:
        """Stop observing the scene. A running build continues."""
        self._context.unsubscribe(self._refresh_sections)
        self._end_interactions()

    def close(self) -> None:
        """Release the scene and stop the build process."""
        self.exit()
        self._refine.close()
        self._context.builder.close()

    def _show_page(self, index: int) -> None:
        self._end_interactions()
        for page in self._pages:
            page.hide()
        self._pages[index].show()

    def _end_interactions(self) -> None:
        self._explore.exit()
        self._refine.exit()

    def _refresh_sections(self) -> None:
        for section in self._sections:
            section.refresh()
