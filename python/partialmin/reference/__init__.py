"""Plain NumPy twins of the compiled entry points, which ``use_backend("numpy")`` selects.

They are the fallback when the extension cannot load, and the oracle of the parity tests. They take
checked arguments and compute in float64. The package reaches them through `_door` alone, and
nothing here is public.
"""
