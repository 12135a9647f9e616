"""Parameters written as text, as in `--set window=10` and `olmar(window=10)`."""

import re
import tomllib
from collections.abc import Iterable
from typing import Any

from olps_gym.errors import InputError


def split(text: str) -> list[str]:
    """Split at the commas that stand outside all brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def parse(pairs: Iterable[str]) -> dict[str, Any]:
    """Read KEY=VALUE pairs. Values are numbers, true or false, lists, or else text."""
    found = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"a parameter is written KEY=VALUE, not {pair!r}")
        try:
            spelt = text.lower() if text in ("True", "False") else text
            found[key] = tomllib.loads(f"value = {spelt}")["value"]
        except tomllib.TOMLDecodeError:
            found[key] = text
    return found


def in_brackets(reference: str) -> tuple[str, dict[str, Any]]:
    """Take `name(key=value, ...)` apart."""
    if match := re.fullmatch(r"(.+?)\((.*=.*)\)", reference.strip()):
        return match[1].strip(), parse(split(match[2]))
    return reference, {}
