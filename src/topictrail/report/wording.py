"""Numbers in sentences."""


def counted(number: int, plural: str, sign: str = "") -> str:
    """Write a count, as in "1 order" and "1,200 orders". With a `sign` of "+", a change."""
    return f"{number:{sign},} {plural.removesuffix('s') if abs(number) == 1 else plural}"
