"""As much of Cloud Storage's API as Beam's and TensorFlow's clients use, in memory.

Like the real one it has no folders, no rename and no append.
"""

import base64
import contextlib
import email
import hashlib
import http.client
import io
import json
import os
import re
import threading
import uuid
from pathlib import Path
from urllib.parse import unquote

import google_crc32c

from tests.cloud.loopback import Request, Response, serving

BUCKET, FORBIDDEN = "bucket", "forbidden"
_PAGE = 50


class Storage:
    def __init__(self):
        self.url = None
        self.objects = {}
        self.written = []
        """Names, in the order in which they appeared."""
        self.held = set()
        """Names that may not be deleted."""
        self.unexpected = []
        self._generations, self._uploads = {}, {}
        self._lock = threading.RLock()

    def environment(self):
        """Points a process at this store, and anything else that it may try at a dead end."""
        paths = [str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")]
        return os.environ | {
            "STORAGE_EMULATOR_HOST": self.url,
            # TensorFlow's built-in client has a fixed address; its plug-in can be given one.
            "TF_USE_MODULAR_FILESYSTEM": "1",
            "CLOUD_STORAGE_EMULATOR_ENDPOINT": self.url,
            # The plug-in crashes unless all of these are set, and if it reads without its cache.
            "GCS_READ_CACHE_BLOCK_SIZE_MB": "1",
            "GCS_READ_CACHE_MAX_SIZE_MB": "64",
            "GCS_READ_CACHE_MAX_STALENESS": "0",
            "GCS_STAT_CACHE_MAX_AGE": "0",
            "GCS_STAT_CACHE_MAX_ENTRIES": "0",
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "NO_GCE_CHECK": "true",
            "HTTPS_PROXY": self.url,
            "no_proxy": "127.0.0.1,localhost",
        }

    def put(self, name, content):
        with self._lock:
            self.objects[name] = bytes(content)
            self.written.append(name)
            self._generations[name] = len(self.written)
            return Response(body=self._resource(name))

    def answer(self, request):
        routes = [
            ("POST", r"/batch/storage/v1", self._batch),
            ("POST|PUT", r"/upload/storage/v1/b/([^/]+)/o", self._upload),
            ("GET", r"/storage/v1/b/([^/]+)", self._bucket),
            ("GET", r"/storage/v1/b/([^/]+)/o", self._list),
            ("GET|DELETE", r"(?:/download)?/storage/v1/b/([^/]+)/o/([^/]+)", self._object),
            ("POST", r"/storage/v1/b/([^/]+)/o/([^/]+)/(\w+)To/b/[^/]+/o/([^/]+)", self._copy),
            ("GET|PUT", r"/([^/]+)/([^/]+)", self._xml),
        ]
        for methods, pattern, route in routes if request.target.startswith("/") else ():
            if request.method in methods and (match := re.fullmatch(pattern, request.path)):
                bucket, *names = [unquote(group) for group in match.groups()] or [BUCKET]
                if bucket != BUCKET:
                    return _error(403 if bucket == FORBIDDEN else 404)
                with self._lock:
                    return route(request, *names)
        self.unexpected.append(f"{request.method} {request.target}")
        return _error(400)

    def _bucket(self, request):
        return Response(body={"kind": "storage#bucket", "name": BUCKET, "projectNumber": "1"})

    def _list(self, request):
        prefix, query = request.query.get("prefix", ""), request.query
        found = set()
        for name in self.objects:
            head, cut, _ = name[len(prefix) :].partition(query.get("delimiter") or "\0")
            if name.startswith(prefix):
                found.add((prefix + head + cut, bool(cut)))
        rest = sorted(entry for entry in found if entry[0] > query.get("pageToken", ""))
        page = rest[: min(_PAGE, int(query.get("maxResults", _PAGE)))]
        listing = {
            "items": [self._resource(name) for name, is_prefix in page if not is_prefix],
            "prefixes": [name for name, is_prefix in page if is_prefix],
        }
        return Response(body=listing | ({"nextPageToken": page[-1][0]} if page != rest else {}))

    def _object(self, request, name):
        if name not in self.objects:
            return _error(404)
        if request.method == "DELETE":
            if name in self.held:
                return _error(403)
            del self.objects[name]
            return Response(204)
        if request.query.get("alt") == "media":
            return self._download(request, name)
        return Response(body=self._resource(name))

    def _download(self, request, name):
        content, headers = self.objects[name], {"x-goog-generation": self._generations[name]}
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))):
            return Response(200, content, headers)
        first, last = int(asked[1]), min(int(asked[2] or len(content)), len(content) - 1)
        if first > last:
            return Response(416)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Response(206, content[first : last + 1], headers)

    def _xml(self, request, name):
        if request.method == "PUT":
            return self.put(name, request.body)
        if name not in self.objects:
            return _error(404)
        response = self._download(request, name)
        # TensorFlow's plug-in overruns a buffer if more than 128 KiB arrive in one piece.
        response.headers["Transfer-Encoding"] = "chunked"
        return response

    def _copy(self, request, source, verb, target):
        if source not in self.objects:
            return _error(404)
        copied = self.put(target, self.objects[source])
        return copied if verb == "copy" else Response(body={"done": True, "resource": copied.body})

    def _upload(self, request):
        query = request.query
        if "upload_id" in query:
            return self._chunk(request, *self._uploads[query["upload_id"]])
        if query["uploadType"] == "resumable":
            upload = uuid.uuid4().hex
            self._uploads[upload] = (query.get("name") or request.json["name"], bytearray())
            return Response(headers={"Location": f"{self.url}{request.path}?upload_id={upload}"})
        if query["uploadType"] == "media":
            return self.put(query["name"], request.body)
        about, content = _parts(request)
        return self.put(query.get("name") or json.loads(about)["name"], content)

    def _chunk(self, request, name, received):
        received += request.body
        if request.headers.get("Content-Range", "").endswith("/*"):
            return Response(308, headers={"Range": f"bytes=0-{len(received) - 1}"})
        return self.put(name, received)

    def _batch(self, request):
        answers = b""
        for part in email.message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body
        ).get_payload():
            stream = io.BytesIO(part.get_payload().encode())
            method, target, _ = stream.readline().decode().split()
            headers = http.client.parse_headers(stream)
            response = self.answer(Request(method, target.removeprefix(self.url), headers, b""))
            head = f"--end\nContent-Type: application/http\n\nHTTP/1.1 {response.status} -\n"
            answers += f"{head}Content-Type: application/json\n\n".encode()
            answers += response.encoded()[1] + b"\n"
        kind = {"Content-Type": "multipart/mixed; boundary=end"}
        return Response(200, answers + b"--end--\n", kind)

    def _resource(self, name):
        content = self.objects[name]
        return {
            "kind": "storage#object",
            "bucket": BUCKET,
            "name": name,
            "size": str(len(content)),
            "generation": str(self._generations[name]),
            "updated": "2024-07-01T12:00:00.250Z",
            "timeCreated": "2024-01-01T00:00:00.000Z",
            "crc32c": base64.b64encode(google_crc32c.value(content).to_bytes(4, "big")).decode(),
            "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
        }


@contextlib.contextmanager
def running():
    storage = Storage()
    with serving(storage.answer) as storage.url:
        try:
            yield storage
        finally:
            # Pytest shows this if the test fails; the bucket is gone by then.
            for name in (name for name in storage.objects if name.endswith("/run.log")):
                print(storage.objects[name].decode()[-2500:])
    assert not storage.unexpected


def _parts(request):
    boundary = b"--" + request.headers.get_boundary().encode()
    return [part.partition(b"\r\n\r\n")[2][:-2] for part in request.body.split(boundary)[1:-1]]


def _error(status):
    return Response(status, {"error": {"code": status, "message": http.client.responses[status]}})
