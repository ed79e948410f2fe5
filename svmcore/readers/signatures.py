"""The bytes that each binary format starts with."""

GZIP = b"\x1f\x8b"
NPY = b"\x93NUMPY"
PARQUET = b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
