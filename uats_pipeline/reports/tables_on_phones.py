"""On a narrow screen, each row of a wide table is shown as a card. For that, every cell needs its column's heading."""

import re
from itertools import count

_MOST_COLUMNS_SIDE_BY_SIDE = 3
# Users' text is escaped by then, so these match the templates' own tags alone.
_TABLE = re.compile(r"<table(.*?>\s*<thead>)(.*?)(</thead>.*?</table>)", re.DOTALL)
_HEADING = re.compile(r"<th\b([^>]*)>(.*?)</th>", re.DOTALL)


def with_labelled_cells(page: str) -> str:
    return _TABLE.sub(_labelled, page)


def _labelled(table: re.Match[str]) -> str:
    opening, head, body = table.groups()
    labels = _column_labels(head)
    if len(labels) <= _MOST_COLUMNS_SIDE_BY_SIDE:
        return table[0]

    def row(cells: str) -> str:
        columns = iter(labels)
        return re.sub(r"<td\b", lambda _: f'<td data-label="{next(columns, "")}"', cells)

    return f"<table data-wide{opening}{head}" + "</tr>".join(map(row, body.split("</tr>")))


def _column_labels(head: str) -> list[str]:
    """A heading that spans several columns comes before each of theirs."""
    labels: dict[int, list[str]] = {}
    complete: set[int] = set()
    for row in head.split("</tr>"):
        columns = (column for column in count() if column not in complete)
        for attributes, text in _HEADING.findall(row):
            span = re.search(r'colspan="(\d+)"', attributes)
            for _ in range(int(span[1]) if span else 1):
                column = next(columns)
                labels.setdefault(column, []).append(
                    " ".join(re.sub(r"<[^>]*>", " ", text.replace("<wbr>", "")).split())
                )
                complete |= {column} if "rowspan" in attributes else set()
    return [": ".join(parts).replace('"', "&#34;") for _, parts in sorted(labels.items())]
