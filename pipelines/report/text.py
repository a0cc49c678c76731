"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """Spells out line breaks and control codes, so that the text stays on one line and moves no cursor."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
