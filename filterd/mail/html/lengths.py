"""CSS numbers and lengths, and the math functions over them."""

import re

DEFAULT_FONT_PIXELS = 16.0

_NUMBER = r"[-+]?(?:\d{0,20}\.\d{1,20}|\d{1,20})(?:e[-+]?\d{1,2})?"
_LENGTH = re.compile(rf"({_NUMBER})([a-z]{{0,4}}|%)", re.ASCII)
_PIXELS_PER_UNIT = {"px": 1, "": 1, "pt": 1.33, "mm": 3.8, "cm": 38, "in": 96, "vw": 8, "vh": 8, "%": 8}
_PIXELS_PER_UNIT |= {"em": 16, "rem": 16, "pc": 16, "lh": 19, "ex": 8, "ch": 8, "q": 0.94, "vmin": 8, "vmax": 10}
_FONT_RELATIVE_UNITS = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_FONT_SIZE_KEYWORD = re.compile(r"(?:x*-)?(?:small|large)|medium|initial")
_INNERMOST_MATH = re.compile(r"(?<![\w-])(calc|min|max|clamp|)\(([^()]*+)\)")
_MATH_FUNCTION = re.compile(r"(?:calc|min|max|clamp)\(")
_ADDITION = re.compile(r" ([-+]) ")
_MULTIPLICATION = re.compile(r"([*/])")
_MAX_MATH_DEPTH = 4


def parse_number(value: str) -> float | None:
    match = _LENGTH.fullmatch(value)
    return float(match[1]) / (100 if match[2] == "%" else 1) if match else None


def parse_pixels(value: str) -> float | None:
    match = _LENGTH.fullmatch(value)
    return float(match[1]) * _PIXELS_PER_UNIT[match[2]] if match and match[2] in _PIXELS_PER_UNIT else None


def parse_font_size(value: str) -> tuple[float, float] | None:
    """A font size as pixels plus a multiple of the inherited size."""
    match = _LENGTH.fullmatch(value)
    if not match:
        if value in ("inherit", "unset"):
            return 0, 1
        return (DEFAULT_FONT_PIXELS, 0) if _FONT_SIZE_KEYWORD.fullmatch(value) or "(" in value else None
    number, unit = float(match[1]), match[2]
    if number < 0:
        return None
    if unit in _FONT_RELATIVE_UNITS:
        return 0, number * _FONT_RELATIVE_UNITS[unit]
    return (number * _PIXELS_PER_UNIT[unit], 0) if unit in _PIXELS_PER_UNIT else None


def evaluate_math(value: str) -> str:
    """Replace `calc()`, `min()`, `max()` and `clamp()` with their results. Any that needs the layout is kept."""
    if "(" in value and _MATH_FUNCTION.search(value):
        for _ in range(_MAX_MATH_DEPTH):
            value = _INNERMOST_MATH.sub(_evaluate_function, value)
    return value


def _evaluate_function(match: re.Match[str]) -> str:
    name, arguments = match.groups()
    try:
        values = [_evaluate_sum(argument) for argument in arguments.split(",")]
    except ValueError, ZeroDivisionError:
        return match[0]
    result = min(values) if name == "min" else max(values) if name == "max" else sorted(values)[len(values) // 2]
    return f"{result:.4f}" + ("px" if re.search(r"\d[a-z]", arguments) else "")


def _evaluate_sum(expression: str) -> float:
    terms = ["+", *_ADDITION.split(expression)]
    total = 0.0
    for sign, term in zip(terms[::2], terms[1::2], strict=True):
        product = 1.0 if sign == "+" else -1.0
        factors = ["*", *_MULTIPLICATION.split(term)]
        for operator, factor in zip(factors[::2], factors[1::2], strict=True):
            pixels = parse_pixels(factor.strip())
            if pixels is None or ("%" in factor and pixels):
                raise ValueError(f"not an absolute length: {factor}")
            product = product * pixels if operator == "*" else product / pixels
        total += product
    return total
