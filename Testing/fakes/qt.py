"""A fake of Slicer's `qt` module: real PySide6 widgets, patched to behave as in PythonQt."""

import inspect

from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import SIGNAL, QMetaObject, QObject

_QT_NAMES = {
    name: getattr(module, name) for module in (QtCore, QtGui, QtWidgets) for name in dir(module) if name[0] == "Q"
}
_QOBJECT_CLASSES = {kind for kind in _QT_NAMES.values() if inspect.isclass(kind) and issubclass(kind, QObject)}
_VIRTUAL_GETTER_NAMES = {"sizeHint", "minimumSizeHint"}  # Qt calls these, so `_getattribute` exposes them instead.
_NON_PROPERTY_NAMES = {*_VIRTUAL_GETTER_NAMES, "singleShot"}  # The last is also a static method.
_read_property, _write_property, _raw_connect = QObject.property, QObject.setProperty, QObject.connect
_application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
globals().update(_QT_NAMES)


class QFileDialog:
    """Returns the `answers` that a test has queued. As in PythonQt, the selected filter is not returned."""

    answers = []  # noqa: RUF012

    @staticmethod
    def _pop_answer(parent, caption, directory="", filters=""):
        return QFileDialog.answers.pop(0)

    getOpenFileName = getOpenFileNames = getSaveFileName = getExistingDirectory = _pop_answer


def _wrap_property(name, writable):
    """Expose a Q_PROPERTY as an attribute, which shadows the getter of the same name."""

    def write_value(self, value):
        if not writable or not _write_property(self, name, value):
            raise AttributeError(f"property {name} cannot be set to {value!r}")

    return property(lambda self: _read_property(self, name), write_value)


def _connect(self, signature, slot):
    """Connect `slot`, passing it as many of the signal's arguments as it accepts."""
    signature = QMetaObject.normalizedSignature(signature.replace("vtkMRMLNode*", "PyObject")).data().decode()
    index = self.metaObject().indexOfSignal(signature)
    if index < 0:  # PythonQt only prints a warning
        raise AttributeError(f"{type(self).__name__} has no signal {signature}")
    kinds = [parameter.kind for parameter in inspect.signature(slot).parameters.values()]
    count = self.metaObject().method(index).parameterCount()
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        count = min(count, sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds))
    return bool(_raw_connect(self, SIGNAL(signature), lambda *arguments: slot(*arguments[:count])))


def _setattr(self, name, value):
    """Only instances of Python subclasses accept new attributes."""
    if type(self) in _QOBJECT_CLASSES and (name in _NON_PROPERTY_NAMES or not hasattr(type(self), name)):
        raise AttributeError(f"cannot create attribute {name} on {type(self).__name__}")
    descriptor = inspect.getattr_static(type(self), name, None)
    if hasattr(descriptor, "__set__"):
        descriptor.__set__(self, value)
    else:
        self.__dict__[name] = value


def _getattribute(self, name):
    # PySide resolves "connect" before it looks at the class's attributes.
    if name == "connect":
        return _connect.__get__(self)
    value = object.__getattribute__(self, name)
    return value() if name in _VIRTUAL_GETTER_NAMES and isinstance(self, QtWidgets.QWidget) else value


for _class in _QOBJECT_CLASSES:
    _meta = _class.staticMetaObject
    for _property in map(_meta.property, range(_meta.propertyCount())):
        # Qt itself calls a progress bar's virtual `text`.
        if _property.name() not in _NON_PROPERTY_NAMES and (_class, _property.name()) != (
            QtWidgets.QProgressBar,
            "text",
        ):
            setattr(_class, _property.name(), _wrap_property(_property.name(), _property.isWritable()))
    _class.__getattribute__, _class.__setattr__ = _getattribute, _setattr
