"""A `python` that has TFX loaded, since loading it is half of a small run.

    warm.py FOLDER              serves until its stdin is closed
    warm.py FOLDER ARGUMENT…    runs `python ARGUMENT…` in a fork of that server

A fork has the caller's environment, folder and streams, and nothing that an earlier one did. The
caller ends as the fork does, and the fork is killed if the caller is.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback

# These have a say in how TFX loads, so each set of values has a server of its own.
_READ_ON_IMPORT = ("PYTHONPATH", "TF_USE_MODULAR_FILESYSTEM")
_LAZY_IMPORTS = (
    *("matplotlib.backends.backend_svg", "matplotlib.figure", "matplotlib.style"),
    *("kfp.dsl.executor", "pyarrow.dataset", "sklearn.calibration", "sklearn.tree"),
)
_READY = "ready\n"
_programs = {}


def python(environment=os.environ, executable=sys.executable):
    """The path of a program to call in place of `executable`, in such an environment."""
    key = (executable, *map(environment.get, _READ_ON_IMPORT))
    if key not in _programs:
        folder = tempfile.mkdtemp(prefix="warm-", dir="/tmp")  # A socket's path must be short.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        server = subprocess.Popen(
            [executable, __file__, folder], env=environment, cwd=folder, text=True, **pipes
        )
        atexit.register(shutil.rmtree, folder)
        atexit.register(server.wait)
        atexit.register(server.stdin.close)
        said = ""
        while (line := server.stdout.readline()) != _READY:
            assert line, said
            said += line
        caller = shlex.join([sys.executable, "-I", "-S", __file__, folder])
        _programs[key] = script(f"{folder}/python", f'exec {caller} "$@"')
    return _programs[key]


def script(path, commands):
    with open(path, "w") as file:
        file.write(f"#!/bin/sh\n{commands}\n")
    os.chmod(path, 0o755)
    return str(path)


def load():
    """Does once what each fork would do again: imports, parsing of code, and templates."""
    gc.disable()
    import tidegate
    from tidegate.buckets import s3
    from tidegate.pipeline import report
    from tidegate.pipeline.root import digests

    ours = (module.name for module in pkgutil.walk_packages(tidegate.__path__, "tidegate."))
    for name in (*_LAZY_IMPORTS, *ours):
        if name != s3.BEAM_PLUGIN:
            importlib.import_module(name)
    digests.of_code("tidegate.pipeline.commands")
    for name in report.environment().list_templates(["html"]):
        report.environment().get_template(name)
    gc.freeze()
    gc.enable()


def _serve(folder):
    del sys.path[0]  # This folder's files must not hide libraries of the same names.
    listener = socket.create_server(f"{folder}/socket", family=socket.AF_UNIX)
    load()
    print(_READY, end="", flush=True)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as caller:
            if os.fork() == 0:
                _supervise(caller)
        os.waitpid(-1, os.WNOHANG)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def _supervise(caller):
    _, streams, *_ = socket.recv_fds(caller, 1, 3)
    request = json.loads(caller.makefile().readline())
    if (fork := os.fork()) == 0:
        _become(streams, **request)
    for stream in streams:
        os.close(stream)

    def kill_with_caller():
        caller.recv(1)
        with contextlib.suppress(ProcessLookupError):
            os.kill(fork, signal.SIGKILL)

    threading.Thread(target=kill_with_caller, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
    with contextlib.suppress(BrokenPipeError):
        caller.sendall(b"%d" % code)
    os._exit(0)


def _become(streams, arguments, environment, folder):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    tempfile.tempdir, code = None, 0
    try:
        match arguments:
            case ["-m", *rest]:
                sys.argv = rest
                runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
            case ["-c", source, *rest]:
                sys.argv = ["-c", *rest]
                exec(source, {"__name__": "__main__"})
            case _:
                sys.argv = arguments
                runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as ended:
        code = int(ended.code or 0)
    except BaseException:
        traceback.print_exc()
        code = 1
    # As Python ends, but for taking its modules apart, which takes a second.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _call(folder, *arguments):
    request = {"arguments": arguments, "environment": dict(os.environ), "folder": os.getcwd()}
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{folder}/socket")
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(f"{json.dumps(request)}\n".encode())
        code = int(server.recv(8))
    if code < 0:
        os.kill(os.getpid(), -code)
    sys.exit(code)


if __name__ == "__main__":
    (_call if sys.argv[2:] else _serve)(*sys.argv[1:])
