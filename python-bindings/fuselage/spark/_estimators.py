"""PySpark's estimators, which hand their fits to those of `io.fuselage.spark.ml`.

Each wraps MLlib's own Java object until then. So it is copied and saved as MLlib's is, and `Pipeline` and
`CrossValidator` need to know nothing of it.
"""

from typing import Any, Self, TypeVar

from pyspark.ml import classification, clustering, feature, regression
from pyspark.ml.util import JavaMLReader
from pyspark.ml.wrapper import JavaEstimator, JavaTransformer
from pyspark.sql import DataFrame

from ._jvm import java_class

Model = TypeVar("Model", bound=JavaTransformer)


class Accelerated(JavaEstimator[Model]):
    """Stands before one of PySpark's estimators in a list of base classes."""

    def _fit_java(self, dataset: DataFrame) -> Any:
        theirs = self._to_java()
        ours = java_class(f"ml.{theirs.getClass().getSimpleName()}")(theirs.uid())
        return theirs.copyValues(ours, self._empty_java_param_map()).fit(dataset._jdf)

    @classmethod
    def read(cls) -> Any:
        """PySpark's reader of its own estimator."""
        bases: tuple[Any, ...] = cls.__mro__
        return JavaMLReader(bases[bases.index(Accelerated) + 1])

    @classmethod
    def load(cls, path: str) -> Self:
        """Loads what this class or PySpark's has saved, as this class."""
        saved: Self = cls.read().load(path)
        saved.__class__ = cls
        return saved


class LogisticRegression(Accelerated[classification.LogisticRegressionModel], classification.LogisticRegression):
    """`pyspark.ml.classification.LogisticRegression`, fitted by Fuselage unless it has bounds."""


class LinearRegression(Accelerated[regression.LinearRegressionModel], regression.LinearRegression):
    """`pyspark.ml.regression.LinearRegression`, fitted by Fuselage unless its loss is Huber's."""


class KMeans(Accelerated[clustering.KMeansModel], clustering.KMeans):
    """`pyspark.ml.clustering.KMeans`, fitted by Fuselage unless its distance is the cosine."""


class PCA(Accelerated[feature.PCAModel], feature.PCA):
    """`pyspark.ml.feature.PCA`, fitted by Fuselage."""


class StandardScaler(Accelerated[feature.StandardScalerModel], feature.StandardScaler):
    """`pyspark.ml.feature.StandardScaler`, fitted by Fuselage."""
