"""The base class of the errors that Geo-DINO raises."""

import re

_KEYWORDS = {"overwrite": "overwrite=True"} | {
    name: f"{name}=" for name in ("variables", "mdt", "date", "model", "bbox", "region")
}


class GeoDinoError(Exception):
    """An error that the user can correct. Its message is one line: the cause, then the remedy.

    A remedy names options as the command spells them. Python's tracebacks add the keywords.
    """

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        flags = dict.fromkeys(re.findall(r"--(\w+)", str(self)))
        if notes := [f"--{flag} is {_KEYWORDS[flag]}" for flag in flags if flag in _KEYWORDS]:
            self.add_note(f"In Python, {' and '.join(notes)}")
