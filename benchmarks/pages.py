"""Put measured tables into the docs, between markers, so that each figure stands in one place."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown(table):
    table = table.reset_index().astype(object).fillna("")
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "/") for cell in row) + " |" for row in rows)


def rounded(table, digits=2):
    return table.map(lambda value: value if isinstance(value, str) else "" if value != value else f"{value:.{digits}f}")


def publish(page, name, table):
    text, marker = markdown(table), f"<!-- {name} -->"
    print(f"\n{name}\n{text}", flush=True)
    pattern = re.compile(f"{marker}.*?<!-- end -->", re.DOTALL)
    content, n_found = pattern.subn(lambda _: f"{marker}\n\n{text}\n\n<!-- end -->", (DOCS / page).read_text("utf-8"))
    if n_found != 1:
        raise ValueError(f"docs/{page} must have {marker} once")
    (DOCS / page).write_text(content, "utf-8")
