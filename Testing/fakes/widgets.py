"""Fakes of the CTK and Slicer widgets that the module uses. Their names must be in `widget-names.json`."""

import slicer
from PySide6.QtCore import Signal

from . import qt


class ctkCollapsibleButton(qt.QAbstractButton):
    contentsCollapsed = Signal(bool)
    _HEADER_HEIGHT = 26

    def __init__(self, parent=None):
        super().__init__(parent)
        self._collapsed = False
        self.setContentsMargins(0, self._HEADER_HEIGHT, 0, 0)
        self.setSizePolicy(qt.QSizePolicy.Minimum, qt.QSizePolicy.Preferred)
        self.connect("clicked()", lambda: setattr(self, "collapsed", not self._collapsed))

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, collapsed):
        if collapsed != self._collapsed:
            self._collapsed = collapsed
            self.setMaximumHeight(self._HEADER_HEIGHT if collapsed else 1 << 20)
            for child in self.findChildren(qt.QWidget, options=qt.Qt.FindDirectChildrenOnly):
                child.setHidden(collapsed)
            self.contentsCollapsed.emit(collapsed)

    def hitButton(self, position):
        return position.y() < self._HEADER_HEIGHT

    def paintEvent(self, event):
        bar = qt.QStyleOptionButton()
        bar.initFrom(self)
        bar.rect = qt.QRect(0, 0, self.width, self._HEADER_HEIGHT)
        painter = qt.QStylePainter(self)
        painter.drawControl(qt.QStyle.CE_PushButtonBevel, bar)
        title = f"{'▸' if self._collapsed else '▾'}  {self.text}"
        painter.drawText(bar.rect.adjusted(8, 0, 0, 0), qt.Qt.AlignVCenter, title)


def _delegate_to_spin_box(name):
    def write_value(self, value):
        setattr(self._spin_box, name, value)
        self._update_slider()

    return property(lambda self: getattr(self._spin_box, name), write_value)


class ctkSliderWidget(qt.QWidget):
    valueChanged = Signal(float)
    decimals, singleStep, minimum, maximum, value, suffix = map(
        _delegate_to_spin_box, ("decimals", "singleStep", "minimum", "maximum", "value", "suffix")
    )

    def __init__(self, parent=None):
        super().__init__(parent)
        self._slider, self._spin_box = qt.QSlider(qt.Qt.Horizontal), qt.QDoubleSpinBox()
        row = qt.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._slider)
        row.addWidget(self._spin_box)
        self._spin_box.connect("valueChanged(double)", lambda value: self.valueChanged.emit(value))

    def _update_slider(self):
        self._slider.value = round(99 * (self.value - self.minimum) / (self.maximum - self.minimum or 1))


class qMRMLNodeComboBox(qt.QWidget):
    nodeActivated = Signal(object)
    nodeTypes = ()
    noneEnabled, noneDisplay = False, "None"
    addEnabled = removeEnabled = selectNodeUponCreation = showChildNodeTypes = True

    def __init__(self, parent=None):
        super().__init__(parent)
        self._combo_box, self._scene, self._current_id, self._observer_tags = qt.QComboBox(), None, "", []
        row = qt.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._combo_box)
        self._combo_box.connect("activated(int)", self._on_activated)

    def currentNode(self):
        return self._scene.GetNodeByID(self._current_id) if self._current_id else None

    def setCurrentNode(self, node):
        """As in Slicer, selecting another node emits `nodeActivated`, as if the user had selected it."""
        previous_id = self._current_id
        self._update_items(node.GetID() if node else "")
        if self._current_id not in ("", previous_id):
            self.nodeActivated.emit(node)

    def setMRMLScene(self, scene):
        for tag in self._observer_tags:
            self._scene.RemoveObserver(tag)
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ()
        self._scene = scene
        self._observer_tags = [
            scene.AddObserver(event, lambda *_: self._update_items(self._current_id), 1.0) for event in events
        ]
        self._update_items(self._current_id)

    def _on_activated(self, index):
        self._current_id = self._combo_box.itemData(index)
        self.nodeActivated.emit(self.currentNode())

    def _update_items(self, selected_id):
        nodes = [
            node
            for class_name in (self.nodeTypes if self._scene else ())
            for node in slicer.util.getNodesByClass(class_name)
            if not node.GetHideFromEditors() and (self.showChildNodeTypes or node.GetClassName() == class_name)
        ]
        self._combo_box.clear()
        for name, node_id in [(self.noneDisplay, "")] * self.noneEnabled + [(n.GetName(), n.GetID()) for n in nodes]:
            self._combo_box.addItem(name, node_id)
        self._combo_box.setCurrentIndex(max(self._combo_box.findData(selected_id), 0))
        self._current_id = self._combo_box.itemData(self._combo_box.currentIndex)
