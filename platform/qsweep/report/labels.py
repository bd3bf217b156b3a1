"""Names made to fit: cut or broken between words, and never inside a number."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

# As Pandoc reads it, so "$5 or $6" is none. Nor is "${name}", or what would end a cell in LaTeX.
FORMULA = re.compile(r"(?<!\\)\$(?![\s{])[^$%#&\n]{1,80}(?<![\s\\])\$(?!\d)")
_WORD = re.compile(rf"(?:{FORMULA.pattern}|[^ ])+ ?| ")
_PIECE = re.compile(
    rf"{FORMULA.pattern}|(?<![\w.])-?\d[\d.]*(?:e[+-]?\d+)?"
    r"|[^\W_](?:(?!(?<=[a-z])[A-Z])[^\W_]){0,19}|.",  # Each part of CamelCase is a word.
    re.DOTALL,
)


def has_maths(text: str) -> bool:
    """Whether it has formulas that can be set, and no other dollar sign."""
    formulas = FORMULA.findall(text)
    return 0 < text.count("$") == 2 * len(formulas) and all(map(_can_be_set, formulas))


@cache
def _can_be_set(formula: str) -> bool:
    from matplotlib.mathtext import MathTextParser  # It knows symbols, and no command that acts.

    try:
        MathTextParser("path").parse(formula)
    except (ValueError, RecursionError):
        return False
    return True


def pieces(label: str) -> list[str]:
    """Formulas, numbers, words and single signs. What cannot be printed becomes a space."""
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


def _parts(word: str, length: int) -> list[str]:
    """Between which a line may end. A bracket or comma stays with what it belongs to."""
    if len(word) <= length:
        return [word]
    parts: list[str] = []
    for piece in pieces(word):
        if parts and (parts == ["("] or (piece in "), " and len(parts[-1]) < length)):
            piece = parts.pop() + piece
        parts.append(piece)
    return parts


def wrapped(label: str, length: int) -> str:
    """On lines of that length, broken at a space where there is one."""
    lines = [""]
    for word in _WORD.findall("".join(pieces(label))):
        calls = [word] if len(word) <= length or "$" in word else re.split(r"(?<=\w\()", word)
        for part in (p for call in calls for p in _parts(call, length)):
            if lines[-1] and part.strip() and len(lines[-1] + part.rstrip()) > length:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)
