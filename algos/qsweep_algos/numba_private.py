"""All that we use of Numba's private parts. tests/test_private_names.py notices if one moves."""

from typing import Any

from numba.core import cgutils as cgutils
from numba.core import event as event
from numba.cpython.unsafe import numbers

leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros

NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}


def stamp_cache(dispatcher: Any, stamp: str) -> None:
    """The machine code on disk is then used only while the stamp is the same."""
    dispatcher._cache._cache_file._source_stamp = stamp
