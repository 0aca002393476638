"""The jars, their classes in the driver's JVM, and their exceptions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from py4j.java_gateway import JavaPackage
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import IllegalArgumentException

from .. import _errors
from .._native import __version__

ERRORS = {
    "io.fuselage.ScriptException": _errors.ScriptError,
    "io.fuselage.ShapeException": _errors.ShapeError,
    "io.fuselage.LimitException": _errors.LimitError,
    "io.fuselage.MissingLibraryException": _errors.MissingLibraryError,
    "io.fuselage.OutOfMemoryException": _errors.OutOfMemoryError,
    "java.lang.IllegalStateException": _errors.ArgumentError,
}


def jars() -> str:
    """The value for `spark.jars` or `--jars`: the paths of Fuselage's two jars, with a comma between them.

    They are in the folder that `FUSELAGE_JARS` names, or else in this package.
    """
    folder = Path(os.environ.get("FUSELAGE_JARS") or Path(__file__).with_name("jars")).absolute()
    paths = [folder / f"{name}-{__version__}.jar" for name in ("fuselage", "fuselage-spark")]
    for path in paths:
        if not path.is_file():
            raise _errors.MissingLibraryError(
                f"{path} is missing. In a checkout of Fuselage, run `python-bindings/jars` before `pip install`, or "
                "run `python-bindings/jars FOLDER` and set FUSELAGE_JARS to that folder"
            )
    return ",".join(map(str, paths))


def context() -> Any:
    """The running SparkContext."""
    if SparkContext._active_spark_context is None:
        raise _errors.ArgumentError("no classic Spark session is running; Spark Connect is not supported")
    return SparkContext._active_spark_context


def java_class(name: str) -> Any:
    """A class in or below the package `io.fuselage.spark`."""
    found = getattr(context()._jvm, f"io.fuselage.spark.{name}")
    if isinstance(found, JavaPackage):
        raise _errors.MissingLibraryError(
            "Spark was started without Fuselage's jars. Set `spark.jars` to `fuselage.spark.jars()` before the first "
            "session of this process, or pass them to spark-submit with `--jars`"
        )
    return found


def strings(values: list[str]) -> Any:
    """A `String[]`."""
    array = context()._gateway.new_array(context()._jvm.java.lang.String, len(values))
    for position, value in enumerate(values):
        array[position] = value
    return array


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raises the package's own exceptions for those of the driver. A task's failure stays Spark's."""
    try:
        yield
    except IllegalArgumentException as error:
        raise _errors.ArgumentError(str(error)) from None
    except Py4JJavaError as error:
        if kind := ERRORS.get(error.java_exception.getClass().getName()):
            raise kind(error.java_exception.getMessage()) from None
        raise
