"""Each reason and cause in a few words, with what to do. `deploy/generate` writes reasons.json from the table of reasons."""

import json
from pathlib import Path
from typing import NamedTuple


class Reason(NamedTuple):
    """What a reason means. `causes` has better words for some."""

    summary: str
    fix: str
    section: str
    causes: dict[str, str]


def of_type(wanted: str) -> dict[str, Reason]:
    table = json.loads(Path(__file__).with_name("reasons.json").read_text())
    return {
        row["name"]: Reason(row["summary"], row["fix"], row["section"], {it["name"]: it["words"] for it in row["causes"] if it["words"]})
        for row in table if row["type"] == wanted
    }


WARNINGS = of_type("warning")
REASONS = WARNINGS | of_type("risk")
