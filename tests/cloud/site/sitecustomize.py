"""On the path of every process that talks to a mock cloud."""

import contextlib
import fnmatch
import functools
import re
import sys

# Such a process must never look for real credentials.
with contextlib.suppress(ImportError):
    import google.auth
    from google.auth.credentials import AnonymousCredentials

    google.auth.default = lambda *_, **__: (AnonymousCredentials(), "test-project")


@functools.cache
def _client():
    from google.cloud import storage

    return storage.Client.create_anonymous_client()


def _objects(prefix):
    bucket, _, start = prefix.removeprefix("gs://").partition("/")
    return {f"gs://{bucket}/{b.name}": b for b in _client().list_blobs(bucket, prefix=start)}


def _rename(source, target, overwrite):
    if not (inside := _objects(source.rstrip("/") + "/")):
        return NotImplemented
    for path, blob in inside.items():
        moved = target.decode().rstrip("/") + path.removeprefix(source.rstrip("/"))
        blob.bucket.rename_blob(blob, moved.split("/", 3)[3])
    return None


def _delete(folder):
    if not (inside := _objects(folder.rstrip("/") + "/")):
        return NotImplemented
    for blob in inside.values():
        blob.delete()
    return None


def _glob(pattern):
    depth = pattern.count("/") + 1
    paths = {"/".join(p.split("/")[:depth]) for p in _objects(re.split(r"[*?[]", pattern)[0])}
    return [path.encode() for path in paths if path[-1] != "/" and fnmatch.fnmatch(path, pattern)]


def _for_buckets(replacement, native):
    def either(path, *rest):
        result = replacement(path.decode(), *rest) if path.startswith(b"gs://") else NotImplemented
        return native(path, *rest) if result is NotImplemented else result

    return either


class _CompleteThePlugin:
    """TensorFlow's built-in client can rename, delete and glob folders, and its plug-in cannot."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name == "tensorflow_io_gcs_filesystem":
            native = sys.modules["tensorflow.python.lib.io._pywrap_file_io"]
            native.RenameFile = _for_buckets(_rename, native.RenameFile)
            native.DeleteRecursively = _for_buckets(_delete, native.DeleteRecursively)
            native.GetMatchingFiles = _for_buckets(_glob, native.GetMatchingFiles)


sys.meta_path.insert(0, _CompleteThePlugin)
