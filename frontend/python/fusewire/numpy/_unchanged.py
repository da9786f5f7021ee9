"""What is not computation is NumPy's own. Those of its functions that take these arrays read only a shape or a type,
unless they print or save them.
"""

# fmt: off
# ruff: noqa: I001
from numpy import (
    False_, True_, base_repr, binary_repr, bytes_, character, datetime64, dtype, dtypes, e, errstate,
    euler_gamma, exceptions, finfo, flexible, format_float_positional, format_float_scientific, get_printoptions,
    geterr, iinfo, index_exp, inf, iscomplexobj, isdtype, isrealobj, issubdtype, iterable, little_endian,
    min_scalar_type, nan, ndim, ndindex, newaxis, object_, pi, printoptions, promote_types, s_, save, savetxt, savez,
    savez_compressed, set_printoptions, seterr, shape, size, str_, timedelta64, typecodes, void,
)

__all__ = [
    "False_", "True_", "base_repr", "binary_repr", "bytes_", "character", "datetime64", "dtype",
    "dtypes", "e", "errstate", "euler_gamma", "exceptions", "finfo", "flexible", "format_float_positional",
    "format_float_scientific", "get_printoptions", "geterr", "iinfo", "index_exp", "inf", "iscomplexobj", "isdtype",
    "isrealobj", "issubdtype", "iterable", "little_endian", "min_scalar_type", "nan", "ndim", "ndindex", "newaxis",
    "object_", "pi", "printoptions", "promote_types", "s_", "save", "savetxt", "savez", "savez_compressed",
    "set_printoptions", "seterr", "shape", "size", "str_", "timedelta64", "typecodes", "void",
]
