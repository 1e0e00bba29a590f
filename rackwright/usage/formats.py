"""A usage report as text, as CSV, and as one web page that loads nothing."""

import csv
import dataclasses
import io

from rackwright.common.errors import printable
from rackwright.rolekit.templates import template
from rackwright.usage.report import Report, Row

_HEADINGS = ("GPU-hours", "share", "entitled", "jobs", "mean wait")


def as_table(report: Report) -> str:
    lines = [f"{report.cluster}: {report.gpu_hours:,.1f} GPU-hours, {_window(report)}"]
    width = max([8, *(len(row.name) for rows in report.tables.values() for row in rows)])
    for kind, rows in report.tables.items():
        if not rows:
            continue
        table = [[kind, *_HEADINGS], *map(_cells, rows)]
        lines.append("")
        lines += [f"{name:{width}}" + "".join(f"{c:>11}" for c in rest) for name, *rest in table]
    return printable("\n".join(lines)) + "\n"


def as_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["by", *(field.name for field in dataclasses.fields(Row))])
    for kind, rows in report.tables.items():
        for name, *figures in map(dataclasses.astuple, rows):
            if name.lstrip().startswith(("=", "+", "-", "@")):
                # Without the quote, a spreadsheet would run the cell as a formula.
                name = "'" + name
            writer.writerow([kind, name, *figures])
    return text.getvalue()


def as_html(report: Report) -> str:
    values = {"window": _window(report), "headings": _HEADINGS, "cells": _cells}
    return template(__file__, "page.html.j2", report=report, **values)


def _window(report: Report) -> str:
    """The period that the report covers, to the minute."""
    since, until = (time[:16].replace("T", " ") for time in (report.since, report.until))
    return f"{since} to {until}"


def _cells(row: Row) -> list[str]:
    """A row's name and figures as text, in the order of the headings."""
    entitled = "" if row.entitled is None else f"{row.entitled:.1%}"
    wait = "" if row.mean_wait_seconds is None else _duration(row.mean_wait_seconds)
    return [row.name, f"{row.gpu_hours:,.1f}", f"{row.share:.1%}", entitled, f"{row.jobs:,}", wait]


def _duration(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds // 60} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
