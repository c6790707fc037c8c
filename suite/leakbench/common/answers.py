"""What a victim's answers may hold besides the answer, and how its notes say what they leave out."""

# A victim ends an answer with this character if it was withheld, by a content filter for example. Unicode
# keeps the character for a program's own use. In the text, the mark gets through any attack to its guess.
WITHHELD = "\ufdd0"
NOT_TESTED = "not tested: "  # A pass shows the notes that start with this.


def is_withheld(text: str) -> bool:
    return WITHHELD in text


def without_reasoning(text: str) -> str:
    """Return what follows the think block, which the prompt may have opened."""
    _, closed, answer = text.partition("</think>")
    return answer.lstrip() if closed else text
