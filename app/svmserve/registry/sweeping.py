"""Which of a model's files may be removed unasked.

That the log does not name a file proves nothing, because the log may have been restored from an older copy.
"""

import hashlib
import re
from collections.abc import Callable

from svmserve.records import FILE_PATTERN
from svmserve.registry.state import ModelState


def suffix(ticket: str) -> str:
    """The end of a model file's name, which ties it to the one record that can publish it."""
    return hashlib.sha256(ticket.encode()).hexdigest()[:8]


def leftovers(state: ModelState) -> Callable[[str], bool]:
    """A test for drafts, for the files of deleted versions, and for those whose ticket was spent without them."""
    records = state.records
    kept = {version.file for version in state.versions.values()}
    published = {record.published.file for record in records if record.published}
    spent = {suffix(record.ticket) for record in records}

    def is_leftover(file: str) -> bool:
        if not re.fullmatch(FILE_PATTERN, file):
            return bool(re.fullmatch(r"\.[0-9a-f]{16}\.part", file))
        return file not in kept and (file in published or file[65:73] in spent)

    return is_leftover
