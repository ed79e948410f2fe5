"""How large a table may be."""

from dataclasses import dataclass

from svmcore.errors import LimitError


class TooManyBytes(LimitError):
    """Data that unpacks to more than `Limits.bytes`."""


@dataclass(frozen=True)
class Limits:
    """The most rows, columns and bytes (after decompression) that are read, and the most classes that are learnt."""

    rows: int = 20_000_000
    columns: int = 100_000
    sparse_columns: int = 20_000_000
    bytes: int = 4 << 30
    classes: int = 1000

    def check_shape(self, rows: int, columns: int, sparse: bool = False) -> None:
        if rows > self.rows:
            raise LimitError(f"the data has more than the limit of {self.rows:,} rows: send fewer at a time")
        most = self.sparse_columns if sparse else self.columns
        if columns > most:
            raise LimitError(f"the data has {columns:,} columns, more than the limit of {most:,}: keep fewer")

    def check_bytes(self, size: int) -> None:
        if size > self.bytes:
            raise TooManyBytes(f"the data unpacks to over the limit of {self.bytes:,} bytes: send less at a time")

    def check_cells(self, count: int) -> None:
        """For formats in which a small file can stand for a huge, nearly empty table."""
        if count > 1 << 20:
            self.check_bytes(32 * count)


DEFAULT_LIMITS = Limits()
