"""Selections that a user types."""

from ._errors import InvalidArgument

Region = tuple[int | slice, ...]


def parse_region(text: str) -> Region:
    """Reads NumPy's notation, such as "::2, 10:50, 7"."""

    def entry(own: str) -> int | slice:
        ends = [int(end) if end.strip() else None for end in own.split(":")]
        return slice(*ends) if len(ends) > 1 else int(own)

    try:
        return tuple(map(entry, text.split(","))) if text.strip() else ()
    except (TypeError, ValueError):
        raise InvalidArgument(
            f"the region is {text!r:.200}; write it as in NumPy, such as '::2, 10:50, 7'"
        ) from None
