"""How people write numbers and gaps. The patterns suit both Python's and Arrow's regular expressions."""

import re

MISSING = frozenset(["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
# Besides the mark that is not the decimal one: spaces of any width, and apostrophes.
GROUPING = " \xa0\u202f\u2009'’"
OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    # In India the groups before the last have two digits.
    lakhs = "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{OTHER_MARK[mark]}{GROUPING}][0-9]{{3}})+{lakhs})"
    return f"^[-+−]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+−]?[0-9]+)?|(?i:inf|infinity))$"


# By decimal mark.
PATTERNS = {mark: _pattern(mark) for mark in ".,"}
is_number = re.compile("|".join(PATTERNS.values())).match
