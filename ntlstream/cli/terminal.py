"""Text from a plant's data, made safe for a terminal."""


def printable(text: str) -> str:
    """Spells out escape codes, line breaks and other control characters."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
