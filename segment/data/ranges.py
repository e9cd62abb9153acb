"""Which values count as 0 and 1."""

from typing import Any, NamedTuple

import numpy as np


class ValueRange(NamedTuple):
    """How raw values become features: `(value - low) / span`."""

    storage: str  # "uint8", "integer" or "float": the kind of data that the range was made for
    low: float
    span: float

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.low + self.span

    @property
    def is_nominal(self) -> bool:
        """Whether this is one of a picture's two usual ranges: bytes, or 0..1."""
        return self.storage == "uint8" or self.ends == (0, 1)

    @classmethod
    def of(cls, storage: str, lowest: float, highest: float) -> "ValueRange":
        if lowest < 0:
            return cls(storage, lowest, highest - lowest or 1.0)
        if storage == "float" and highest <= 1:
            return cls(storage, 0.0, 1.0)
        n_bits = min(max(8, int(np.ceil(highest)).bit_length()), 1023)
        return cls(storage, 0.0, float(2**n_bits - 1))


BYTES = ValueRange("uint8", 0.0, 255.0)


def storage_of(dtype: np.dtype[Any]) -> str:
    return "uint8" if dtype in (np.uint8, np.bool_) else "float" if dtype.kind == "f" else "integer"
