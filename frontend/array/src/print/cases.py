"""Prints cases.txt: for each case a type, a shape and values to repeat over it, and then NumPy's text."""

import numpy as np

CASES = """
bool [] 1
bool [2] 1
bool [2,15] 1 0 0
i8 [] -128
i16 [3] -100 5 0
u64 [5] 18446744073709551615 0
i64 [2] -9223372036854775808 1
i32 [0] 0
f32 [2,0,3] 0
i32 [37] 7
i32 [38] 7
u8 [2,2,2,3] 1 20 255 4 5
i32 [1001] 1 2 3 4 1000000 6 7
i32 [6,200] 1 20 300 4 5 6 7
i32 [200,7] 1 20 300 4 5
u8 [11,10,10] 1 2 3 4 5 6 7
f64 [] 1
f64 [] -0
f64 [] 0.30000000000000004
f64 [] 1e15
f64 [] 1e16
f64 [] 1.5e-5
f32 [] 0.0001
f32 [] 1000000
f32 [] 0.1
f32 [] nan
f64 [3] 0 -0 1
f64 [3] 1.5 -20.25 300
f64 [3] 0.3333333333333 0.999999999 2.5
f32 [3] 0.33333334 123.456 1
f32 [1] 262144.125
f64 [2] 1 1000
f64 [2] 1 1001
f64 [1] 99999999
f64 [1] 1e8
f32 [1] 999999
f32 [1] 1e6
f32 [1] 0.0001
f64 [2] 0.00009 0
f32 [3] 1e-5 0.3 1.2345678
f64 [3] 1e-300 -2.5 9.9999999999e99
f64 [2] 5e-324 1.7976931348623157e308
f64 [3] nan inf -inf
f64 [2] nan 1
f32 [3] -inf 0.125 nan
f64 [3] 1e10 nan -1
f64 [2,12] 0.123456789 1 -2.5
f64 [40,40] -1.23456789e-7 1 3e20
f16 [] 0.1
f16 [] 999.5
f16 [] 1000
f16 [] 65504
f16 [] 6e-8
f16 [] 0.015625
f16 [4] 0.1 -2.5 33.33 -0
f16 [2] 999 1
f16 [3] 1000 0.1 nan
f16 [3] 6e-8 0.3333 65504
f16 [2] 0.0001 0.05
c64 [] 0;0
c64 [] -0;0
c64 [] 0;-0
c64 [] 1;-2.5
c64 [] 1e6;1e-4
c128 [] 1e15;1e16
c128 [] 0.1;0.30000000000000004
c128 [] nan;inf
c128 [] 0;nan
c64 [3] 1;2 -30.5;0.125 0;-0
c64 [3] 0.1;1e-5 0.33333334;1 2;-3e10
c128 [3] nan;1.5 -inf;nan 1;-inf
c128 [2] nan;nan inf;inf
c128 [2] 1e-100;100 1;-0.25
c128 [2,9] 0.123456789;1 -2.5;10.25
c64 [40,40] 1;0.5 -2;3 0;-4
"""

for case in CASES.strip().splitlines():
    name, shape, *words = case.split()
    dtype = np.dtype("?" if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")
    read = {"f": float, "c": lambda word: complex(*map(float, word.split(";")))}.get(dtype.kind, int)
    values = list(map(read, words))
    extents = [int(extent) for extent in shape.strip("[]").split(",") if extent]
    print(f"> {case}\n{np.resize(np.array(values, dtype), extents)!s}")
