"""One case's figures, as a line of text and as a row of Markdown."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

REFERENCES = ["torch", "torchvision"]  # the peers whose results we promise
PEER_NAMES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "opencv": "OpenCV",
    "monai": "MONAI",
}
MIB = 1 << 20


@dataclass
class Report:
    """Times are in seconds, and NaN where there is none."""

    name: str
    threads: int
    target: float
    ours: float
    with_out: float
    floor: float
    peers: dict[str, float]
    extra_bytes: dict[str, int]
    disagrees: bool
    other_threads: list["Report"] = field(default_factory=list)

    @property
    def fastest_peer(self) -> float:
        return min(self.peers.values(), default=math.nan)

    @property
    def ratio(self) -> float:
        return self.fastest_peer / self.ours

    def __str__(self) -> str:
        verdict = "met" if self.ratio >= self.target else "MISSED"
        if verdict == "MISSED" and self.ours <= 1.25 * self.floor:
            verdict = "at the floor"
        if self.disagrees:
            verdict = "WRONG"
        columns = [
            f"{name} {_ms(seconds)} ms +{self.extra_bytes[name] / MIB:.0f} MiB"
            for name, seconds in {"ours": self.ours, **self.peers}.items()
        ]
        extras = {"out=": self.with_out, "floor": self.floor}
        columns += [f"{name} {_ms(each)} ms" for name, each in extras.items() if _ms(each)]
        columns += [f"{_threads(each)} {_times(each.ratio)}" for each in self.other_threads]
        summary = f"{self.ratio:6.1f}x of {self.target:g}x, {verdict}"
        return f"{self.name}\n  {summary}: {', '.join(columns)}"

    def cells(self) -> dict[str, str]:
        operator, _, details = self.name.partition(" ")
        details = re.sub(r" (float32|contiguous)\b|(?<= )1x(?=\d+x\d+x)", "", f" {details}")
        reference = next((self.peers[name] for name in REFERENCES if name in self.peers), math.nan)
        peer = min(self.peers, key=self.peers.__getitem__, default="")
        peer_time = "" if peer in REFERENCES else _ms(self.fastest_peer)
        return {
            "Case": f"`{operator}`{details}",
            "Ours": _ms(self.ours),
            "With `out=`": _ms(self.with_out),
            "Floor": _ms(self.floor),
            "torchvision or torch": _ms(reference),
            "Fastest peer": f"{PEER_NAMES.get(peer, peer)} {peer_time}".strip(),
            "Ratio": f"**{_times(self.ratio)}**" if self.peers else "",
            "Ratio with `out=`": _times(self.fastest_peer / self.with_out),
            **{_threads(each): _times(each.ratio) for each in self.other_threads},
        }


def _ms(seconds: float) -> str:
    return "" if math.isnan(seconds) else f"{float(f'{seconds * 1e3:.3g}'):g}"


def _times(ratio: float) -> str:
    return "" if math.isnan(ratio) else f"{ratio:.{int(ratio < 9.95)}f}x"


def _threads(report: Report) -> str:
    return f"{report.threads} thread{'s' * (report.threads > 1)}"


def table(reports: Sequence[Report]) -> str:
    """In Markdown, with times in ms."""
    heads = list(reports[0].cells())
    rule = ["---" if head in ("Case", "Fastest peer") else "--:" for head in heads]
    head, *rows = (
        f"| {' | '.join(cells)} |"
        for cells in (heads, *(each.cells().values() for each in reports))
    )
    return "\n".join([head, f"|{'|'.join(rule)}|", *rows])
