"""The exceptions that the native core raises."""

import numpy as np


class CheckError(IndexError, ValueError, OverflowError, ZeroDivisionError):
    """A check on computed values failed: on an index, an exponent, a divisor, or a number that must fit a type.

    NumPy or Python has one of the base classes for each, so a handler that was written for NumPy catches it.
    """

    __module__ = "fusewire"


class EscapeError(ValueError):
    """A stand-in was computed, or was used outside the code that it was traced for."""


class LinAlgError(np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or its factorisation did not converge."""

    __module__ = "fusewire.linalg"
