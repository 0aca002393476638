"""Turns a NumPy function into a script, by calling it with stand-ins for its arrays and numbers.

`record` keeps the script, and `values` has the stand-ins. The other modules say what NumPy's functions write.
"""

from . import assignment, composites, indexing, linalg, pairwise, reductions, sorting, structure, ufuncs

__all__ = ["assignment", "composites", "indexing", "linalg", "pairwise", "reductions", "sorting", "structure", "ufuncs"]
