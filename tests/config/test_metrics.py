import subprocess
import sys


def test_the_config_knows_the_metrics_without_loading_numpy():
    script = (
        "import sys, tidegate.config as c; c.Gate(metric='f1'); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
