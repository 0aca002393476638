"""fuselage.spark, on the jars that Java's tests have built and on the Spark that the installed PySpark holds."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import fuselage as fl

pytest.importorskip("pyspark")

from pyspark.ml import Pipeline, PipelineModel, classification, clustering, feature, regression  # noqa: E402
from pyspark.ml.evaluation import RegressionEvaluator  # noqa: E402
from pyspark.ml.linalg import Vectors  # noqa: E402
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder  # noqa: E402
from pyspark.sql import SparkSession  # noqa: E402

import fuselage.spark as fs  # noqa: E402

JAVA = Path(__file__).parents[2] / "java-bindings"
JARS = [
    JAVA / "core" / "target" / f"fuselage-{fl.__version__}.jar",
    JAVA / "spark" / "target" / f"fuselage-spark-{fl.__version__}.jar",
]
random = np.random.default_rng(5)
X = random.normal(size=(60, 3)) * [1, 2, 3]
y = X @ [1, -1, 0.3] + 2 * random.normal(size=60)


@pytest.fixture(scope="module")
def environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield patch


@pytest.fixture(scope="module")
def spark(environment, tmp_path_factory):
    if not all(jar.exists() for jar in JARS):
        pytest.skip("java-bindings/test builds the jars")
    folder = tmp_path_factory.mktemp("jars")
    for jar in JARS:
        (folder / jar.name).symlink_to(jar)
    environment.setenv("FUSELAGE_JARS", str(folder))
    settings = {"spark.jars": fs.jars(), "spark.ui.enabled": False, "spark.sql.warehouse.dir": str(folder)}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


@pytest.fixture(scope="module")
def data(spark):
    rows = [(at, Vectors.dense(X[at]), X[at].tolist(), float(y[at]), int(y[at] > 0)) for at in range(len(y))]
    return spark.createDataFrame(rows, ["id", "features", "array", "y", "label"]).cache()


def test_missing_jars_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSELAGE_JARS", str(tmp_path))
    with pytest.raises(fl.MissingLibraryError, match="python-bindings/jars"):
        fs.jars()


@pytest.mark.parametrize(
    ("module", "name", "params", "values"),
    [
        (classification, "LogisticRegression", {"regParam": 0.1, "elasticNetParam": 0.5}, "coefficients"),
        (classification, "LogisticRegression", {"family": "multinomial", "tol": 1e-10}, "coefficientMatrix"),
        (regression, "LinearRegression", {"labelCol": "y"}, "coefficients"),
        (regression, "LinearRegression", {"labelCol": "y", "regParam": 0.1, "elasticNetParam": 1}, "coefficients"),
        (feature, "PCA", {"inputCol": "features", "k": 2}, "pc"),
        (feature, "StandardScaler", {"inputCol": "features"}, "std"),
    ],
)
def test_models_are_those_of_mllib(data, module, name, params, values):
    expected, found = (getattr(source, name)(**params).fit(data) for source in (module, fs))
    assert type(found) is type(expected)
    assert found._java_obj.parent().getClass().getName() == f"io.fuselage.spark.ml.{name}"
    np.testing.assert_allclose(getattr(found, values).toArray(), getattr(expected, values).toArray(), atol=1e-6)
    if hasattr(type(expected), "summary"):
        np.testing.assert_allclose(found.summary.objectiveHistory[-1], expected.summary.objectiveHistory[-1], atol=1e-8)


def test_k_means_ends_at_the_means_of_its_clusters(data):
    model = fs.KMeans(k=3, seed=1).fit(data)
    assert type(model) is clustering.KMeansModel
    nearest = np.array([row.prediction for row in model.summary.predictions.collect()])
    np.testing.assert_allclose(model.clusterCenters(), [X[nearest == each].mean(0) for each in range(3)])


PLAIN_SPARK = """
import json, sys
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidatorModel
from pyspark.sql import SparkSession
import fuselage.spark

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False).getOrCreate()
data = spark.createDataFrame([(Vectors.dense(row),) for row in json.loads(sys.argv[2])], ["features"])
print(json.dumps([row.prediction for row in CrossValidatorModel.load(sys.argv[1]).transform(data).collect()]))
try:
    fuselage.spark.PCA(k=1, inputCol="features").fit(data)
except fuselage.MissingLibraryError as error:
    print(error)
"""


def test_a_cross_validated_pipeline_predicts_in_spark_without_the_jars(data, tmp_path):
    linear = fs.LinearRegression(featuresCol="scaled", labelCol="y")
    model = CrossValidator(
        estimator=Pipeline(stages=[fs.StandardScaler(inputCol="features", outputCol="scaled"), linear]),
        estimatorParamMaps=ParamGridBuilder().addGrid(linear.regParam, [100.0, 0.0]).build(),
        evaluator=RegressionEvaluator(labelCol="y"),
        numFolds=2,
        seed=1,
    ).fit(data)
    assert type(model) is CrossValidatorModel and type(model.bestModel) is PipelineModel
    model.save(str(tmp_path / "model"))

    command = [sys.executable, "-c", PLAIN_SPARK, str(tmp_path / "model"), json.dumps(X.tolist())]
    plain = {name: value for name, value in os.environ.items() if name != "FUSELAGE_JARS"}
    output = subprocess.run(command, env=plain, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    predictions, refusal = output.splitlines()[-2:]
    with_ones = np.column_stack([X, np.ones(len(y))])
    np.testing.assert_allclose(json.loads(predictions), with_ones @ np.linalg.lstsq(with_ones, y)[0])
    assert "without Fuselage's jars" in refusal


def test_a_saved_estimator_loads_as_ours(spark, tmp_path):
    fs.KMeans(k=7).save(str(tmp_path / "saved"))
    loaded = fs.KMeans.load(str(tmp_path / "saved"))
    assert type(loaded) is fs.KMeans and loaded.getK() == 7


def test_scripts_run_over_a_frame(data):
    script = """
        for (i in 1:9) y = y - X %*% W[, 2] * k
        G = t(X) %*% X %*% S
        r = cummax(y) + X %*% v
    """
    W, S = np.arange(6).reshape(3, 2), scipy.sparse.csr_array([[0, 1.0], [2, 0], [0, 0]])
    with fs.Frame(data, {"X": "array", "y": ["y"]}, keep="id") as frame:
        assert frame.shape("X") == (60, 3)
        results = fs.compile(script, outputs=["G", "r"])(frame, {"W": W}, S=S, v=[1, 2, 3], k=0.5)
        np.testing.assert_allclose(results["G"], X.T @ X @ S)
        expected = np.maximum.accumulate(y - 4.5 * X @ W[:, 1]) + X @ [1, 2, 3]
        np.testing.assert_allclose(results["r"].collect(), np.column_stack([np.arange(60), expected]))


@pytest.mark.parametrize("page", ["spark.md", "mllib.md"])
def test_the_manual(data, page, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (JAVA.parent / "docs" / page).read_text(), re.DOTALL)
    exec(example, {"data": data})
    assert capsys.readouterr().out.strip() == example.rpartition("# ")[2].strip()


def test_mistakes_raise_the_errors_of_the_package(data):
    with pytest.raises(fl.ScriptError):
        fs.compile("sum(X")
    with pytest.raises(fl.ArgumentError, match="needs columns"):
        fs.Frame(data, {"X": []})
    with fs.Frame(data, {"X": "features"}) as frame:
        for error, words, script, w in [
            (fl.ShapeError, "2 x 1", "X %*% w", [1, 2]),
            (fl.LimitError, "prevents a split", "X %*% t(X) * w", 1),
            (fl.ArgumentError, "real numbers", "X * w", "one"),
        ]:
            with pytest.raises(error, match=words):
                fs.run(script, frame, w=w)
    with pytest.raises(fl.ArgumentError, match="closed"):
        fs.run("sum(X)", frame)
