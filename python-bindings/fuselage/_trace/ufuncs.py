"""Cellwise work: ufuncs, operators, `where` and casts."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import lengths
from .precision import rounded, wrapped
from .record import current, failure, unsupported
from .values import FUNCTIONS, Number, Traced, Tracer, call, concrete, implements, lift, literal

SAME = "abs sign sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh floor ceil trunc erf".split()
FORMS = {name: f"{name}({{0}})" for name in SAME} | {
    "absolute": "abs({0})",
    "add": "{0} + {1}",
    "arccos": "acos({0})",
    "arccosh": "ifelse({0} > 1e4, log({0}) + 0.6931471805599453 - 0.25 / {0} ^ 2, log1p({0} - 1 + sqrt({0} - 1) * sqrt({0} + 1)))",  # noqa: E501
    "arcsinh": "ifelse(abs({0}) > 1e4, sign({0}) * (log(abs({0})) + 0.6931471805599453 + 0.25 / {0} ^ 2), ifelse({0} < 0, -1, 1) * log1p(ifelse({0} < 0, -{0}, {0}) + {0} ^ 2 / (1 + sqrt(1 + {0} ^ 2))))",  # noqa: E501
    "arcsin": "asin({0})",
    "arctan": "atan({0})",
    "arctan2": "atan2({0}, {1})",
    "arctanh": "(log1p({0}) - log1p(-{0})) / 2",
    "bitwise_and": "bitwAnd({0}, {1})",
    "bitwise_or": "{0} + {1} - bitwAnd({0}, {1})",
    "bitwise_xor": "{0} + {1} - 2 * bitwAnd({0}, {1})",
    "cbrt": "sign({0}) * abs({0}) ^ (1 / 3)",
    "conjugate": "{0}",
    "copysign": "abs({0}) * ifelse({1} < 0 | 1 / {1} < 0, -1, 1)",
    "deg2rad": f"{{0}} * {math.pi / 180}",
    "degrees": f"{{0}} * {180 / math.pi}",
    "divide": "{0} / {1}",
    "entr": "ifelse({0} == 0, 0, ifelse({0} < 0, -Inf, -{0} * log({0})))",
    "equal": "{0} == {1}",
    "exp2": "2 ^ {0}",
    "expit": "sigmoid({0})",
    "fabs": "abs({0})",
    "float_power": "{0} ^ {1}",
    "floor_divide": "ifelse(abs({0}) == Inf & {1} != 0, NaN, {0} %/% {1})",
    "fmax": "ifelse(is.nan({0}), {1}, ifelse(is.nan({1}), {0}, max({0}, {1})))",
    "fmin": "ifelse(is.nan({0}), {1}, ifelse(is.nan({1}), {0}, min({0}, {1})))",
    "fmod": "ifelse({0} < 0, -(-{0} %% abs({1})), abs({0}) %% abs({1}))",
    "gammaln": "lgamma({0})",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "heaviside": "ifelse({0} == 0, {1}, (sign({0}) + 1) / 2)",
    "hypot": "ifelse(abs({0}) == Inf | abs({1}) == Inf, Inf, ifelse({0} == 0 & {1} == 0, 0, max(abs({0}), abs({1})) * sqrt(1 + (min(abs({0}), abs({1})) / max(abs({0}), abs({1}))) ^ 2)))",  # noqa: E501
    "invert": "-1 - {0}",
    "isfinite": "is.finite({0})",
    "isinf": "abs({0}) == Inf",
    "isnan": "is.nan({0})",
    "left_shift": "{0} * round(2 ^ {1})",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "log_expit": "-softplus(-{0})",
    "logaddexp": "ifelse({0} > {1}, {0} + softplus({1} - {0}), {1} + softplus(ifelse({0} == {1} & !is.finite({0}), 0, {0} - {1})))",  # noqa: E501
    "logical_and": "{0} & {1}",
    "logical_not": "!{0}",
    "logical_or": "{0} | {1}",
    "logical_xor": "xor({0}, {1})",
    "logit": "log({0} / (1 - {0}))",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "not_equal": "{0} != {1}",
    "positive": "{0}",
    "power": "{0} ^ {1}",
    "rad2deg": f"{{0}} * {180 / math.pi}",
    "radians": f"{{0}} * {math.pi / 180}",
    "reciprocal": "1 / {0}",
    "remainder": "{0} %% {1}",
    "right_shift": "{0} %/% round(2 ^ {1})",
    "rint": "round({0})",
    "signbit": "{0} < 0 | 1 / {0} < 0",
    "square": "{0} ^ 2",
    "subtract": "{0} - {1}",
    "xlog1py": "ifelse({0} == 0 & !is.nan({1}), 0, {0} * log1p({1}))",
    "xlogy": "ifelse({0} == 0 & !is.nan({1}), 0, {0} * log({1}))",
}
"""The script for each ufunc of NumPy and `scipy.special`, by its name."""
BOOLEAN_FORMS = {"add": "{0} | {1}", "bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "invert": "!{0}"}
BOOLEAN_FORMS["bitwise_xor"] = "xor({0}, {1})"
# An integer has no negative zero, and NumPy's division of integers by 0 gives 0.
INTEGER_FORMS = {
    "floor_divide": "ifelse({1} == 0, 0, {0} %/% {1} + 0)",
    "fmod": "ifelse({1} == 0, 0, sign({0}) * (abs({0}) %% abs({1})) + 0)",
    "multiply": "{0} * {1} + 0",
    "negative": "0 - {0}",
    "power": "round({0} ^ {1})",
    "reciprocal": "trunc(1 / {0}) + 0",
    "remainder": "ifelse({1} == 0, 0, {0} %% {1} + 0)",
}
OVERFLOWING = {"absolute", "add", "invert", "left_shift", "multiply", "negative", "power", "square", "subtract"}
STEPS = {"ceil", "floor", "floor_divide", "fmod", "isfinite", "isinf", "remainder", "rint", "trunc"}
"""The ufuncs whose results can jump by a rounding of an operand."""
STEPS |= {"equal", "greater", "greater_equal", "less", "less_equal", "not_equal"}
REDUCTIONS = {"add": np.sum, "multiply": np.prod, "maximum": np.max, "minimum": np.min}
REDUCTIONS |= {"logical_and": np.all, "logical_or": np.any}
SCANS = {"add": "cumsum", "multiply": "cumprod", "maximum": "cummax", "minimum": "cummin"}


def cellwise(form: str, operands: Sequence[Tracer], dtype: Any) -> Tracer:
    """Fills a form with operands that broadcast by NumPy's rules."""
    shape = lengths.broadcast(*(operand.shape for operand in operands))
    is_row = len(shape) == 2 or any(operand.is_row for operand in operands)
    texts = [operand.row if is_row else operand.column for operand in operands]
    return Tracer(current().assign(form.format(*texts)), shape, dtype, is_row=is_row)


def _type_of(x: Tracer) -> Any:
    return x.dtype.type(0).item() if x.is_weak else x.dtype


def promoted(*operands: Tracer) -> np.dtype[Any]:
    return np.result_type(*map(_type_of, operands))


def has_three_dimensions(operands: Sequence[Any]) -> bool:
    return any(isinstance(operand, Traced) and operand.ndim == 3 for operand in operands)


def is_literal(operand: Tracer, value: float) -> bool:
    return isinstance(operand, Number) and not operand.sources and bool(operand.value == value)


def _of_numbers(function: Callable[..., Any], numbers: Sequence[Number], form: Callable[[], str]) -> Number:
    """Python computes what depends on number arguments alone, and the program what depends on lengths."""
    trace, value = current(), function(*(each.value for each in numbers))
    if not isinstance(value, int | float | np.integer | np.floating | np.bool):
        raise unsupported(f"a number of type {type(value).__name__}")
    sources = frozenset().union(*(each.sources for each in numbers))
    if not sources:
        return Number(literal(value), value, sources)
    if not all(each.input or not each.sources for each in numbers):
        return Number(cellwise(form(), numbers, float).text, value, sources)
    result = Number(f"number.{len(trace.formulas) + 1}", value, sources)
    result.input = result.text
    trace.formulas[result.input] = function, [(each.input, each.value) for each in numbers], type(value)
    return result


def _sparse_class(ufunc: np.ufunc, operands: Sequence[Tracer]) -> str | None:
    """Whether a result is sparse, by the rules of the language. It pins the numbers on which that depends."""
    classes = [each.sparse for each in operands if each.sparse]
    if not classes or ufunc is np.multiply or (ufunc is np.divide and operands[0].sparse):
        return next(iter(classes), None)
    if ufunc in (np.add, np.subtract) or len(classes) == 2:
        return classes[0] if ufunc in (np.add, np.subtract) and len(classes) == 2 else None
    if not all(each.sparse or isinstance(each, Number) for each in operands):
        return None
    with np.errstate(all="ignore"):
        at_zero = ufunc(*(each.dtype.type(0) if each.sparse else concrete(each) for each in operands))
    return classes[0] if at_zero == 0 else None


def _form(name: str, operands: Sequence[Tracer], dtype: np.dtype[Any]) -> str:
    if name == "logaddexp" and any(is_literal(each, 0) for each in operands):
        return "softplus({1})" if is_literal(operands[0], 0) else "softplus({0})"
    if any(each.sparse for each in operands) and name in ("multiply", "negative"):
        return FORMS[name]
    return {"b": BOOLEAN_FORMS, "i": INTEGER_FORMS, "u": INTEGER_FORMS}.get(dtype.kind, {}).get(name, FORMS[name])


def _types(ufunc: np.ufunc, operands: Sequence[Tracer], is_weak: bool) -> tuple[np.dtype[Any], ...]:
    """The types in which NumPy takes the operands, and then that of the result."""
    types = [each.__class__ if each.is_weak and each.dtype != bool else each.dtype for each in operands]
    if is_weak and ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        types = [int if each == np.dtype(bool) else each for each in types]
    try:
        return ufunc.resolve_dtypes((*types, None))
    except TypeError as error:
        raise failure(str(error)) from None


def apply(ufunc: np.ufunc, *inputs: Any, python: Callable[..., Any] | None = None) -> Any:
    """A ufunc's result. `python` is the operator that was written for it, which keeps Python's numbers weak."""
    name, trace = ufunc.__name__, current()
    if ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*inputs)
    if name not in FORMS:
        if all(isinstance(each, Number) or not isinstance(each, Traced) for each in inputs):
            return ufunc(*map(concrete, inputs))
        raise unsupported(f"the ufunc `{name}`")
    if has_three_dimensions(inputs):
        return FUNCTIONS["pairwise"](name, lambda *slabs: apply(ufunc, *slabs), inputs)
    operands = [lift(each) for each in inputs]
    is_weak = python is not None and all(each.is_weak for each in operands)
    *computed, dtype = _types(ufunc, operands, is_weak)
    numbers = [each for each in operands if isinstance(each, Number)]
    if len(numbers) == len(operands):
        return _of_numbers(python or ufunc, numbers, lambda: FORMS[name] if name == "power" else _form(name, (), dtype))
    if name == "power" and dtype.kind == "i":
        negative = "integers to negative integer powers are not allowed"
        if not isinstance(operands[1], Number):
            trace.refuse(f"{operands[1].text} < 0", negative, ValueError)
        elif concrete(operands[1]) < 0:
            raise failure(negative, ValueError)
    if name in OVERFLOWING and dtype.kind in "iu" and dtype.itemsize < 8:
        for number in numbers:
            if not np.iinfo(dtype).min <= concrete(number) <= np.iinfo(dtype).max:
                raise failure(f"the integer {number.value} is out of bounds for {dtype}", OverflowError)
    sparse = _sparse_class(ufunc, operands)
    if sparse and ufunc not in (np.multiply, np.divide):
        operands = [lift(concrete(each)) if isinstance(each, Number) else each for each in operands]
    form, has_zero = _form(name, operands, dtype), any(is_literal(each, 0) for each in operands)
    for at, each in enumerate(operands):
        if not is_weak and (each.is_weak or (name in STEPS and not has_zero)):
            operands[at] = rounded(each, computed[at] if each.is_weak else each.dtype)
    result = cellwise(form, operands, dtype)
    if name in OVERFLOWING and dtype.kind in "iu":
        is_sum = name in ("add", "subtract") and dtype.itemsize == 8 and not numbers and not is_weak
        can_grow = is_sum or name in ("left_shift", "power") or (name in ("multiply", "square") and dtype.itemsize > 2)
        text = trace.assign(wrapped(result.text, dtype, can_grow=can_grow, is_sparse=bool(sparse)))
        result = Tracer(text, result.shape, dtype, is_row=result.is_row)
    result.is_weak, result.sparse = is_weak, sparse
    for operand_type in () if is_weak else computed:
        trace.computes_in(operand_type)
    return result


@implements(operator)
def operate(ufunc: np.ufunc, python: Callable[..., Any], *operands: Any) -> Any:
    if any(operand is None or isinstance(operand, str) for operand in operands):
        return NotImplemented
    is_product = ufunc is np.power or (ufunc is np.multiply and all(getattr(each, "ndim", 0) for each in operands))
    if is_product and any(isinstance(each, Tracer) and each.sparse == "csr_matrix" for each in operands):
        raise unsupported("`*` or `**` of a SciPy matrix", "write `@`, `multiply` or `power`, or give a `csr_array`")
    # An array takes `** 2` for `square`, whose type differs for booleans.
    base, exponent = operands[0], operands[-1]
    if ufunc is np.power and isinstance(exponent, int) and np.ndim(base) and base.dtype == bool and exponent == 2:
        return apply(np.square, base)
    return apply(ufunc, *operands, python=python)


@implements(np.ufunc)
def dispatch(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    name = ufunc.__name__
    if method == "reduce" and (name in REDUCTIONS or name == "logaddexp"):
        function = REDUCTIONS.get(name, "logsumexp")
        result = call(function, f"{name}.reduce", *inputs, **{"axis": 0, **options})
    elif method == "accumulate" and name in SCANS:
        result = call("scan", f"{name}.accumulate", SCANS[name], *inputs, **{"axis": 0, **options})
    elif method == "outer" and not options and all(np.ndim(each) == 1 for each in inputs):
        result = apply(ufunc, inputs[0][:, None], inputs[1])
    elif method == "at" and name == "add":
        return call("add.at", "add.at", *inputs)
    elif method != "__call__":
        raise unsupported(f"this use of `{name}.{method}`")
    elif options and ufunc in FUNCTIONS:
        result = call(ufunc, name, *inputs, **options)
    elif options.keys() == {"dtype"} and np.dtype(options["dtype"]).kind == "f":
        result = apply(ufunc, *(astype(each, options["dtype"]) for each in inputs))
    elif options.keys() == {"where"} and out:
        result = where(options["where"], apply(ufunc, *inputs), out[0])
    elif options:
        raise unsupported(f"`{name}` with `{next(iter(options))}=`")
    else:
        result = apply(ufunc, *inputs)
    if out is None:
        return result
    (target,) = out
    if not isinstance(target, Tracer):
        if isinstance(target, Traced):
            raise unsupported("writing to a value of three dimensions", "write `a = a + b`")
        raise unsupported("writing to a NumPy array", "write `a = a + b`, or start from `np.zeros(shape, like=x)`")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise failure(f"cannot cast the result of `{name}` from {result.dtype} to {target.dtype}")
    target.become(FUNCTIONS["fit"](astype(result, target.dtype), target.shape))
    return target


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise unsupported(f"the type {dtype}")
    if has_three_dimensions([x]):
        return FUNCTIONS["pairwise"]("astype", lambda slab: astype(slab, dtype), [x])
    x, trace = lift(x), current()
    if isinstance(x, Number) and not x.sources:
        x = lift(np.asarray(x.value).astype(dtype))
    elif x.dtype != dtype:
        trace.computes_in(dtype if dtype.kind == "f" else x.dtype)
        x = rounded(x, dtype if dtype.kind == "f" and not np.can_cast(x.dtype, dtype) else x.dtype)
    text = x.text
    if dtype.kind == "b" and x.dtype.kind != "b":
        text = f"{text} != 0"
    elif dtype.kind in "iu" and not np.can_cast(x.dtype, dtype):
        whole = f"trunc({text}){'' if x.sparse else ' + 0'}" if x.dtype.kind == "f" else text
        text = wrapped(whole, dtype, can_grow=False, is_sparse=bool(x.sparse))
    result = Tracer(trace.assign(text), x.shape, dtype, is_row=x.is_row)
    result.sparse = x.sparse
    return result


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    if has_three_dimensions([condition, x, y]):
        return FUNCTIONS["pairwise"]("where", where, [condition, x, y])
    x, y = lift(x), lift(y)
    dtype = promoted(x, y)
    current().computes_in(dtype)
    choices = [rounded(each, dtype) if each.is_weak else each for each in (x, y)]
    return cellwise("ifelse({0}, {1}, {2})", [astype(condition, bool), *choices], dtype)


@implements(np.result_type)
def result_type(*values: Any) -> np.dtype[Any]:
    return np.result_type(*(_type_of(each) if isinstance(each, Tracer) else each for each in values))


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, bound in (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max):
        a = a if bound is None else apply(ufunc, a, bound)
    return a


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    decimals, scale = concrete(decimals), 10.0 ** abs(concrete(decimals))
    if a.dtype.kind in "iu":
        return a.copy() if decimals >= 0 else astype(np.rint(a / scale) * scale, a.dtype)
    return np.rint(a) if decimals == 0 else np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return x.copy()
    most = float(np.finfo(x.dtype).max)
    finite = where(x == np.inf, most if posinf is None else posinf, x)
    return where(np.isnan(x), nan, where(x == -np.inf, -most if neginf is None else neginf, finite))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b = lift(a), lift(b)
    b = b * 1.0
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))
