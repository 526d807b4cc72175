"""The manual's table of operators and models by routes."""

import re
from pathlib import Path

_PAGE = (Path(__file__).parent.parent / "docs/exporting.md").read_text()
(_, *_ROUTES), _, *_ROWS = (
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in re.search(r"## Routes.*?(\|.*?)\n\n", _PAGE, re.DOTALL)[1].splitlines()
)
_NAME = r"\b(?:[a-z]+_\w+|nms|Faster|Mask|Keypoint|RetinaNet|FCOS|SSD)\b"
# For each operator and kind of detector, whether each route says yes.
PROMISED = {
    name: {route: cell.startswith("yes") for route, cell in zip(_ROUTES, cells, strict=True)}
    for names, *cells in _ROWS
    for name in re.findall(_NAME, names)
}
