"""The workloads of wide.json as a user of NumPy, PyTorch or JAX would write them."""

from collections.abc import Callable
from typing import Any

from dense import Array, Functions

RowFunction = Callable[[Array], Array]
NEIGHBOURS, QUERY_BLOCK = 10, 4000


def wide_functions(xp: Any, softmax: RowFunction, log_sum_exp: RowFunction, nearest: RowFunction) -> Functions:
    """A function for each workload over the module `xp`, given that library's best way to do three things to rows.

    `nearest` gives each row's least cell and its position.
    """

    def kmeans_assign(X: Array, C: Array) -> tuple[Array, Array]:
        distances, positions = nearest((C * C).sum(1) - 2 * (X @ C.T))
        return positions, distances.sum()

    def gauss(X: Array, Y: Array, b: Array) -> Array:
        x_squares, y_squares = (X * X).sum(1), (Y * Y).sum(1)
        return xp.exp(2 * (X @ Y.T) - x_squares[:, None] - y_squares) @ b

    def attention(Q: Array, K: Array, V: Array) -> Array:
        return softmax(Q @ K.T / 8) @ V

    def mlp_forward(X: Array, W: Array, b: Array, V: Array) -> Array:
        hidden = X @ W.T - b
        return hidden.clip(0) @ V

    def softmax_gradient(X: Array, W: Array, Y: Array) -> Array:
        errors = softmax(X @ W) - Y
        return X.T @ errors

    return {
        "kmeans_assign": kmeans_assign,
        "gauss": gauss,
        "attention": attention,
        "log_sum_exp": lambda X, W: log_sum_exp(X @ W.T / 16),
        "nmf_update": lambda X, W, H: (X / (W @ H.T)) @ H,
        "mlp_forward": mlp_forward,
        "softmax_gradient": softmax_gradient,
    }


def neighbours_function(smallest: RowFunction, prepare: Callable[[Any], Any] = lambda function: function) -> Functions:
    """The workload of neighbours.json, in blocks of queries so that the distances fit the device.

    `smallest` gives the positions of each row's least cells, and `prepare` may compile the work on one block.
    """
    block = prepare(lambda queries, X, lengths: smallest(lengths - 2 * (queries @ X.T)))

    def neighbours(Q: Array, X: Array) -> list[Array]:
        lengths = (X * X).sum(1)
        return [block(Q[first : first + QUERY_BLOCK], X, lengths) for first in range(0, len(Q), QUERY_BLOCK)]

    return {"neighbours": neighbours}
