"""Turns the short descriptions in dashboards.yaml into Grafana's JSON."""

from typing import Any

from rackwright.model import Cluster, per_cluster
from rackwright.model.data import read_table
from rackwright.model.monitoring import for_schedulers

SOURCE = {"type": "prometheus", "uid": "rackwright"}
_COLUMNS = 24
_NODE_MENU = {
    "name": "node",
    "type": "query",
    "datasource": SOURCE,
    "query": 'label_values(up{job="node"}, node)',
    "refresh": 1,
    "sort": 1,
}


@per_cluster
def dashboards(cluster: Cluster) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "uid": f"rackwright-{name}",
            "title": description["title"],
            "tags": ["rackwright"],
            "schemaVersion": 39,
            "refresh": "1m",
            "time": {"from": f"now-{description['shows']}", "to": "now"},
            "links": [{"type": "dashboards", "tags": ["rackwright"]}],
            "templating": {"list": [_NODE_MENU] if name == "node" else []},
            "panels": _panels(cluster, description["rows"]),
        }
        for name, description in read_table(__file__, "dashboards.yaml").items()
    }


def _panels(cluster: Cluster, rows: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    panels: list[dict[str, Any]] = []
    top = 0
    for row in rows:
        width = _COLUMNS // len(row)
        height = 4 if row[0].get("type") == "stat" else 9
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place, **_panel(cluster, **panel)})
        top += height
    return panels


def _panel(
    cluster: Cluster,
    title: str,
    queries: dict[str, str],
    type: str = "timeseries",
    unit: str = "short",
) -> dict[str, Any]:
    queries = {legend: for_schedulers(cluster, query) for legend, query in queries.items()}
    target = {
        "instant": type != "timeseries",
        "format": "table" if type == "table" else "time_series",
    }
    transformations = []
    if type == "table":
        hidden_columns = dict.fromkeys(("Time", "__name__", "instance", "job"), True)
        transformations.append({"id": "organize", "options": {"excludeByName": hidden_columns}})
    return {
        "title": title,
        "type": type,
        "datasource": SOURCE,
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        "transformations": transformations,
        "targets": [
            {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend, **target}
            for number, (legend, query) in enumerate(queries.items())
        ],
    }
