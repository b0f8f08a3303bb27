"""Writes the chart's dashboards and alerts.

    generate.py [CHART_FOLDER]
"""

import json
import sys
from pathlib import Path

sys.dont_write_bytecode = True

import alerts
import cluster_page
import node_page

chart = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent / "chart"
(chart / "dashboards").mkdir(exist_ok=True)
for name, dashboard in [("cluster", cluster_page.dashboard()), ("node", node_page.dashboard())]:
    (chart / "dashboards" / f"{name}.json").write_text(json.dumps(dashboard, indent=1) + "\n")
(chart / "alerts.yaml").write_text(alerts.rules())
