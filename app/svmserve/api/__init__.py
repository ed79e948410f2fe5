"""The HTTP interface: routes that only translate, behind one gateway for access, errors, logs and metrics."""
