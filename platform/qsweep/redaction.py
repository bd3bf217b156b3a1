"""Keeps passwords out of everything that is stored or shown."""

import re

# Up to the last "@", since people leave "@" and "/" in a password unescaped. A port is no password.
_IN_AUTHORITY = re.compile(r"(://[^\s/:@]*:)(?!\d+/)\S+@")
_IN_QUERY = re.compile(r"([?&;](?:password|passwd|pwd|secret_key|token)=)[^\s&;'\"]+", re.I)


def redact(text: str) -> str:
    """The text, with the password of each URI in it replaced by stars."""
    return _IN_QUERY.sub(r"\1***", _IN_AUTHORITY.sub(r"\1***@", text))
