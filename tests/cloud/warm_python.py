"""A `python -m` that has TFX loaded, since loading it is most of what a small Kubeflow step costs.

    warm_python.py SOCKET                   serves until it is killed
    warm_python.py SOCKET -m MODULE ARG…    runs the module in a fork of that server

A fork has the caller's environment, folder and streams, and nothing that an earlier one did.
"""

import contextlib
import gc
import json
import os
import runpy
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path


@contextlib.contextmanager
def running():
    """Gives the path of a program to call in place of `python`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, f"{folder}/socket"]
        program = Path(folder, "python")
        program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        program.chmod(0o755)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                yield str(program)
            finally:
                server.kill()


def serve(path):
    listener = socket.create_server(path, family=socket.AF_UNIX)
    print("listening", flush=True)
    os.environ["NO_GCE_CHECK"] = "true"
    import tfx.orchestration.portable.launcher  # noqa: F401

    import tidegate.pipeline.dag  # noqa: F401

    gc.freeze()
    while True:
        caller, _ = listener.accept()
        _, streams, *_ = socket.recv_fds(caller, 1, 3)
        request = json.loads(caller.makefile().readline())
        if (child := os.fork()) == 0:
            return become(streams, **request)
        for stream in streams:
            os.close(stream)
        caller.send(bytes([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256]))
        caller.close()


def become(streams, arguments, environment, folder):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    tempfile.tempdir = None
    flag, *sys.argv = arguments
    assert flag == "-m", arguments
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def call(path, *arguments):
    request = {"arguments": arguments, "environment": dict(os.environ), "folder": os.getcwd()}
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(path)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(f"{json.dumps(request)}\n".encode())
        sys.exit(server.recv(1)[0])


if __name__ == "__main__":
    del sys.path[0]  # This folder's files must not hide libraries of the same names.
    (call if sys.argv[2:] else serve)(*sys.argv[1:])
