"""The Hugging Face Hub's protocol, on loopback. Importing this points the real client at it, for the whole process."""

import atexit
import base64
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote

import yaml

TOKEN, READ_TOKEN = "hf_" + "w" * 34, "hf_" + "r" * 34
LICENCES = ("apache-2.0", "mit", "cc-by-4.0", "cc-by-nc-4.0", "cc-by-sa-4.0", "odbl", "gpl-3.0")


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head] if self.commits else {}

    def commit(self, files):
        """A file of None is deleted."""
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = {name: content for name, content in (self.files | files).items() if content is not None}
        return sha


@dataclass
class State:
    repos: dict = field(default_factory=dict)
    blobs: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    """The method, path and body of each."""
    down: bool = False
    garbled: set = field(default_factory=set)
    """Files that arrive with a wrong byte."""
    headers: dict = field(default_factory=dict)
    """In place of its own, on files."""

    def add(self, name, files, **settings):
        self.repos[name] = Repo(**settings)
        return self.repos[name].commit(files)


class Refusal(Exception):
    pass


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        if state.down:
            return self.connection.close()
        self.body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path.partition("?")[0]
        state.requests.append((self.command, path, self.body))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, headers, reply = 404, {}, {}
        try:
            if self.token not in ("", TOKEN, READ_TOKEN):
                raise Refusal(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
            for pattern, route in ROUTES.items():
                if match := re.fullmatch(pattern, path):
                    status, headers, reply = route(self, *map(unquote, match.groups()))
                    break
        except Refusal as refusal:
            status, headers = refusal.args
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def repo(self, name):
        repo = state.repos.get(name)
        if repo is None or (repo.private and not self.token):
            raise Refusal(404 if self.token else 401, {"X-Error-Code": "RepoNotFound"})
        if repo.gated:
            raise Refusal(403, {"X-Error-Code": "GatedRepo"})
        return repo

    def require_writer(self):
        if self.token != TOKEN:
            raise Refusal(403 if self.token else 401, {})

    def create(self):
        self.require_writer()
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        status = 409 if name in state.repos else 200
        state.repos.setdefault(name, Repo(private=asked.get("private") or asked.get("visibility") == "private"))
        return status, {}, {"url": f"{ENDPOINT}/{name}"}

    def validate(self):
        metadata = yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
        if metadata.get("license", LICENCES[0]) not in LICENCES:
            return 400, {}, {"errors": [{"message": '"license" must be one of the known ones'}], "warnings": []}
        return 200, {}, {"errors": [], "warnings": []}

    def preupload(self, name):
        self.require_writer()
        files = [
            {
                "path": f["path"],
                "uploadMode": "lfs" if f["path"].endswith("tensors") else "regular",
                "shouldIgnore": False,
            }
            for f in json.loads(self.body)["files"]
        ]
        return 200, {}, {"files": files}

    def batch(self, name):
        objects = json.loads(self.body)["objects"]
        return (
            200,
            {},
            {"objects": [o | {"actions": {"upload": {"href": f"{ENDPOINT}/lfs/{o['oid']}"}}} for o in objects]},
        )

    def upload(self, oid):
        state.blobs[oid] = self.body
        return 200, {}, {}

    def commit(self, name):
        self.require_writer()
        lines = [json.loads(line) for line in self.body.splitlines()]
        files = {
            value["path"]: state.blobs[value["oid"]] if key == "lfsFile" else base64.b64decode(value["content"])
            for key, value in ((line["key"], line["value"]) for line in lines[1:])
        }
        sha = self.repo(name).commit(files)
        return 200, {}, {"commitUrl": f"{ENDPOINT}/{name}/commit/{sha}", "commitOid": sha}

    def paths_info(self, name):
        files = self.repo(name).files
        found = [(path, files[path]) for path in parse_qs(self.body.decode())["paths"] if path in files]
        lfs = [{"oid": sha256(content), "size": len(content), "pointerSize": 130} for _, content in found]
        return 200, {}, [{"type": "file", "path": p, "lfs": own, **own} for (p, _), own in zip(found, lfs)]

    def resolve(self, name, revision, path):
        repo = self.repo(name)
        sha = repo.head if revision == "main" else revision
        if sha not in repo.commits:
            raise Refusal(404, {"X-Error-Code": "RevisionNotFound"})
        if (content := repo.commits[sha].get(path)) is None:
            raise Refusal(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        headers = {"X-Repo-Commit": sha, "ETag": f'"{sha256(content)}"'} | state.headers
        return 200, headers, content[:-1] + bytes([content[-1] ^ 1]) if path in state.garbled else content


NAME = r"([^/]+/[^/]+)"
ROUTES = {
    "/api/repos/create": Handler.create,
    "/api/validate-yaml": Handler.validate,
    f"/api/models/{NAME}/preupload/main": Handler.preupload,
    f"/api/models/{NAME}/commit/main": Handler.commit,
    f"/api/datasets/{NAME}/paths-info/main": Handler.paths_info,
    rf"/{NAME}\.git/info/lfs/objects/batch": Handler.batch,
    "/lfs/(.+)": Handler.upload,
    f"(?:/datasets)?/{NAME}/resolve/([^/]+)/(.+)": Handler.resolve,
}


def reset():
    global state
    state = State()
    return state


assert "huggingface_hub.constants" not in sys.modules, "the client reads its settings once, on import"
state, server, home = State(), ThreadingHTTPServer(("127.0.0.1", 0), Handler), tempfile.mkdtemp()
server.handle_error = lambda *_: None  # a connection that it drops on purpose
threading.Thread(target=server.serve_forever, daemon=True).start()
atexit.register(shutil.rmtree, home, ignore_errors=True)
ENDPOINT = f"http://127.0.0.1:{server.server_port}"
for variable in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
    del os.environ[variable]
os.environ.update(HF_ENDPOINT=ENDPOINT, HF_HOME=home, HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ["no_proxy"] = "127.0.0.1"
