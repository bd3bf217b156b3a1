"""Names made to fit: cut or broken between words, and never inside a number."""

import re
from collections import defaultdict
from collections.abc import Sequence

_PIECE = re.compile(r"(?<![\w.])-?\d[\d.]*(?:e[+-]?\d+)?|[^\W_]{1,20}|.", re.DOTALL)


def pieces(label: str) -> list[str]:
    """Numbers, words and single signs. What cannot be printed becomes a space."""
    return _PIECE.findall("".join(c if c.isprintable() else " " for c in label))


def shortened(label: str, length: int) -> str:
    """Cut in the middle, because labels often differ only at the end."""
    parts = pieces(label)
    if len(label) <= length:
        return "".join(parts)
    head = tail = ""
    while len(tail + parts[-1]) <= length // 2:
        tail = parts.pop() + tail
    while len(head + parts[0] + tail) < length:
        head += parts.pop(0)
    return f"{head}…{tail}"


def told_apart(labels: Sequence[str], length: int) -> list[str]:
    """Shortened. Those that would then be equal keep all that they differ in, however long."""
    alike = defaultdict(list)
    for label in dict.fromkeys(labels):
        alike[shortened(label, length)].append(label)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        short |= dict(zip(group, _differences(group) if len(group) > 1 else [cut], strict=True))
    if len(set(short.values())) < len(short):
        short = {label: "".join(pieces(label)) for label in labels}
    return [short[label] for label in labels]


def _differences(labels: Sequence[str]) -> list[str]:
    """Without the settings that all of them begin and end with."""
    split = [re.split(r"(?<=, )", "".join(pieces(label))) for label in labels]
    start = _shared(split)
    rest = [parts[start:] for parts in split]
    end = _shared([parts[::-1] for parts in rest])
    kept = ["".join(parts[: len(parts) - end]).removesuffix(", ") for parts in rest]
    return ["…" * bool(start) + text + "…" * bool(end) for text in kept]


def _shared(lists: Sequence[Sequence[str]]) -> int:
    """How many items all of them begin with, short of the whole of any."""
    differ = [len(set(items)) > 1 for items in zip(*lists, strict=False)]
    return [*differ[:-1], True].index(True)


def wrapped(label: str, length: int) -> str:
    """On lines of that length, broken at a space where there is one."""
    lines = [""]
    for word in re.split(r"(?<= )", "".join(pieces(label))):
        for part in [word] if len(word) <= length else pieces(word):
            if lines[-1] and len(lines[-1] + part.rstrip()) > length:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)
