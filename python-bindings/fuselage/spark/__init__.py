"""Fuselage in PySpark: MLlib's estimators under their own names, and scripts over DataFrames.

The work is done in Spark's JVMs, so the session needs `jars()` in `spark.jars`. Executors need no Python package.
"""

from ._estimators import PCA, KMeans, LinearRegression, LogisticRegression, StandardScaler
from ._jvm import jars
from ._scripts import Frame, Program, compile, run

__all__ = [
    "PCA",
    "Frame",
    "KMeans",
    "LinearRegression",
    "LogisticRegression",
    "Program",
    "StandardScaler",
    "compile",
    "jars",
    "run",
]
