"""Grafana's panels, variables and pages, as JSON."""

from typing import NamedTuple

Json = dict[str, object]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
NO_DATA = "No data: portwatch does not report."
LEAST_WIDTH = 220


class Panel(NamedTuple):
    """A panel that has no place yet. A page is 24 wide."""

    width: int
    height: int
    json: Json


class Column(NamedTuple):
    """A label, or `Value`, as a table shows it. With no width it shares the rest."""

    label: str
    title: str = ""
    width: int = 0
    # Grafana's standard options, such as `unit`.
    options: Json = {}
    is_number: bool = False


def link(title: str, url: str, is_outside: bool = False) -> Json:
    return {"links": [{"title": title, "url": url, "targetBlank": is_outside}]}


def texts(words: dict[str, str], colours: dict[str, str] = {}) -> Json:
    """A mapping of values to words."""
    results = {value: {"text": text} | ({"color": colours[value]} if value in colours else {}) for value, text in words.items()}
    return {"type": "value", "options": results}


def steps(base: str, *rising: tuple[float, str]) -> Json:
    """The base is also the colour of no data."""
    return {"mode": "absolute", "steps": [{"color": base, "value": None}] + [{"color": it, "value": at} for at, it in rising]}


def panel(kind: str, title: str, description: str, targets: list[Json], defaults: Json, options: Json) -> Json:
    queries = [{"refId": chr(ord("A") + index)} | it for index, it in enumerate(targets)]
    settings = {"defaults": {"noValue": NO_DATA} | defaults, "overrides": []}
    return {"type": kind, "title": title, "description": description, "datasource": SOURCE, "targets": queries,
            "fieldConfig": settings, "options": options}


def tile(title: str, description: str, query: str, defaults: Json, name: str = "") -> Panel:
    """With a `name`, it shows that and only takes its colour from the value."""
    target: Json = {"expr": query, "instant": True, "range": False}
    options: Json = {
        "reduceOptions": {"calcs": ["lastNotNull"]}, "colorMode": "value", "graphMode": "none", "justifyMode": "center",
        "textMode": "name" if name else "value", "orientation": "auto", "wideLayout": True, "showPercentChange": False,
        "percentChangeColorMode": "standard", "text": {"titleSize": 32, "valueSize": 32},
    }
    settings: Json = {"noValue": "No data", "color": {"mode": "thresholds"}}
    return Panel(6, 3, panel("stat", title, description, [target | ({"legendFormat": name} if name else {})], settings | defaults, options))


def override(column: Column) -> Json:
    # Grafana 12 renamed the options that hide and wrap, and each version passes over the other's.
    settings: Json = {"custom.hideFrom.viz": True, "custom.hidden": True}
    if column.title:
        settings = {"custom.width": column.width} if column.width else {"custom.minWidth": LEAST_WIDTH}
        settings |= {"custom.wrapText": True, "custom.cellOptions": {"type": "auto", "wrapText": True}}
    properties = [{"id": name, "value": value} for name, value in (settings | column.options).items()]
    return {"matcher": {"id": "byName", "options": column.title or column.label}, "properties": properties}


def table(title: str, description: str, query: str, columns: list[Column], order: str, height: int, is_falling: bool = False) -> Panel:
    """A column with no title is hidden, for links to read. A label that is no column is left out."""
    options: Json = {"showHeader": True, "frameIndex": 0, "cellHeight": "sm", "sortBy": [{"displayName": order, "desc": is_falling}]}
    json = panel("table", title, description, [{"expr": query, "instant": True, "range": False, "format": "table"}], {}, options)
    # Its `noValue` would fill each empty cell too.
    overrides = [{"matcher": {"id": "byRegexp", "options": ".*"}, "properties": [{"id": "noValue", "value": "-"}]}]
    json["fieldConfig"] = {"defaults": {"noValue": NO_DATA, "unit": "none", "custom": {"align": "left"}},
                           "overrides": overrides + [override(it) for it in columns]}
    numbers = [{"targetField": it.label, "destinationType": "number"} for it in columns if it.is_number]
    json["transformations"] = [
        {"id": "filterFieldsByName", "options": {"include": {"names": [it.label for it in columns]}}},
        {"id": "convertFieldType", "options": {"conversions": numbers}},
        {"id": "organize", "options": {
            "indexByName": {it.label: index for index, it in enumerate(columns)},
            "renameByName": {it.label: it.title for it in columns if it.title},
        }},
    ]
    return Panel(24, height, json)


def over_time(queries: dict[str, str]) -> list[Json]:
    return [{"expr": query, "instant": False, "range": True, "legendFormat": legend} for query, legend in queries.items()]


def graph(title: str, description: str, queries: dict[str, str], defaults: Json) -> Panel:
    """`queries` has each one's legend."""
    options: Json = {"legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
                     "tooltip": {"mode": "multi", "sort": "desc"}}
    settings: Json = {"min": 0, "custom": {"fillOpacity": 10, "lineInterpolation": "stepAfter", "showPoints": "never"}}
    return Panel(8, 7, panel("timeseries", title, description, over_time(queries), settings | defaults, options) | {"interval": "1m"})


def timeline(title: str, description: str, queries: dict[str, str], states: Json, height: int) -> Panel:
    options: Json = {"showValue": "never", "rowHeight": 0.8, "mergeValues": True, "alignValue": "left", "perPage": 12,
                     "legend": {"showLegend": False, "displayMode": "list", "placement": "bottom", "calcs": []},
                     "tooltip": {"mode": "single", "sort": "none"}}
    settings: Json = {"mappings": [states], "color": {"mode": "fixed", "fixedColor": "text"},
                      "custom": {"fillOpacity": 80, "lineWidth": 0}}
    return Panel(24, height, panel("state-timeline", title, description, over_time(queries), settings, options) | {"interval": "1m"})


def choice(name: str, label: str, query: str, has_all: bool = True) -> Json:
    """All is a pattern that a missing label matches too."""
    variable: Json = {"type": "query", "name": name, "label": label, "datasource": SOURCE, "query": query, "refresh": 2, "sort": 1}
    every: Json = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"selected": True, "text": "All", "value": "$__all"}}
    return variable | (every if has_all else {})


def text_box(name: str, label: str, text: str, is_hidden: bool = False) -> Json:
    return {"type": "textbox", "name": name, "label": label, "query": text, "hide": 2 if is_hidden else 0,
            "current": {"selected": False, "text": text, "value": text}}


def page(name: str, other: str, variables: list[Json], panels: list[Panel]) -> Json:
    """The panels fill rows from left to right. Their ids count from 1."""
    placed, x, y = [], 0, 0
    for number, it in enumerate(panels, 1):
        placed.append({"id": number, "gridPos": {"x": x, "y": y, "w": it.width, "h": it.height}} | it.json)
        x, y = (x + it.width, y) if x + it.width < 24 else (0, y + it.height)
    to_other = {
        "type": "link", "title": other, "url": f"/d/portwatch-{other.lower()}?${{datasource:queryparam}}&${{cluster:queryparam}}",
        "keepTime": True, "includeVars": False, "asDropdown": False, "targetBlank": False, "icon": "dashboard", "tooltip": "", "tags": [],
    }
    source: Json = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    return {
        "uid": f"portwatch-{name.lower()}", "title": f"portwatch / {name}", "tags": ["portwatch"], "schemaVersion": 39,
        "editable": True, "graphTooltip": 1, "refresh": "1m", "time": {"from": "now-3h", "to": "now"}, "links": [to_other],
        "templating": {"list": [source, *variables, text_box("manual", "Manual", "docs/findings.md", is_hidden=True)]},
        "panels": placed,
    }
