"""Runs the example once for each query, on a private Ray cluster of two nodes. A line of dashes ends each answer."""

import os
import subprocess
import sys
from pathlib import Path

# Ray reads these when it is imported. The last keeps it on loopback, as it is by default on other systems.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", DO_NOT_TRACK="1", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
os.environ.update(DAFT_PROGRESS_BAR="0", RAY_memory_monitor_refresh_ms="0", RAY_LOG_TO_DRIVER="0")
# Without this file Ray asks the clouds' metadata services where it runs, even if it is to report nothing.
(Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")

from ray.cluster_utils import Cluster  # noqa: E402

EXAMPLE = Path(__file__).parents[2] / "examples/daft_on_ray.py"

database, table, *queries = sys.argv[1:]
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
try:
    cluster.add_node(num_cpus=1)
    for query in queries:
        environment = {**os.environ, "RAY_ADDRESS": cluster.address}
        subprocess.run([sys.executable, EXAMPLE, database, table, query], env=environment, check=True)
        print("--", flush=True)
finally:
    cluster.shutdown()
