"""Runs `tidegate` and brings a fault on it in one step: saboteur.py FAULT STEP ARGUMENT…"""

import os
import signal
import sys
import threading
import time

from tfx.orchestration.portable.launcher import Launcher

from tidegate import files
from tidegate.pipeline.cli import commands

fault, step = sys.argv.pop(1), sys.argv.pop(1)
run_executor = Launcher._run_executor
# A shell starts its background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


def strike():
    os.kill(os.getpid(), signal.SIGINT if fault == "interrupt" else signal.SIGKILL)


def strike_at_first_output(folders):
    while not any(files.walk(folder) for folder in folders):
        time.sleep(0.001)
    strike()


def sabotaged(self, execution):
    if execution.pipeline_node.node_info.id != step:
        return run_executor(self, execution)
    folders = [artifacts[0].uri for artifacts in execution.output_dict.values()]
    threading.Thread(target=strike_at_first_output, args=[folders], daemon=True).start()
    run_executor(self, execution)
    time.sleep(60)  # A quick step must not finish before the signal lands.
    raise AssertionError("The fault never struck.")


Launcher._run_executor = sabotaged
commands.main()
