"""How long the panel takes to open for the first time, and how long it blocks the window meanwhile.

A pause is the process's CPU time in one iteration of the event loop, because the importing thread can hold the GIL.

PYTHONPATH=ShapePrior:Testing python -m Benchmarks.gui_startup
"""

import time
from itertools import pairwise

from fakes import application

application.install_fakes()

import qt  # noqa: E402
import slicer  # noqa: E402

import ShapePrior  # noqa: E402


def main() -> None:
    window = qt.QWidget()
    qt.QVBoxLayout(window).addWidget(qt.QLabel("Slicer has loaded its fonts before any module opens."))
    window.show()
    qt.QApplication.processEvents()
    start, ticks, module = time.perf_counter(), [time.process_time()], ShapePrior.ShapePriorWidget(window)
    module.setup()
    module.enter()
    while not any(box.count for box in window.findChildren(qt.QComboBox)[:1]):
        ticks.append(time.process_time())
        qt.QApplication.processEvents()
    pause = max(later - earlier for earlier, later in pairwise([*ticks, time.process_time()]))
    print(f"| Opening the panel | {time.perf_counter() - start:.2f} s | {pause:.2f} s |")
    slicer.app.aboutToQuit.emit()


if __name__ == "__main__":
    main()
