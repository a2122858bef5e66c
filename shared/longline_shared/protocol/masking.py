"""Which of a command's values are secrets, and what is shown in their place."""

import re

MASK = "***"
SECRET_NAME = re.compile(r"auth|cookie|token|key|secret|session|password|signature", re.I)


def is_standard_header(name: str) -> bool:
    """`name` is in title case. Any other header that a command gives may be a secret."""
    is_known = name in ("User-Agent", "Referer", "Host")
    return is_known or name.startswith(("Accept", "Content-", "If-"))
