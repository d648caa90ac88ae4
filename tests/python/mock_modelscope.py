"""ModelScope on loopback: the two routes that its own client downloads a model through."""

import hashlib
import json
from urllib.parse import parse_qs, urlsplit

from mock_hub import LARGE, MockHub


def listed(path, data):
    return {
        "Name": path.rpartition("/")[2],
        "Path": path,
        "Type": "blob",
        "Size": len(data),
        "Sha256": hashlib.sha256(data).hexdigest(),
        "IsLFS": len(data) >= LARGE,
    }


class MockModelScope(MockHub):
    """Large files come from a second server. Publish to the revision "master"."""

    def serve(self, request):
        self.requests.append((request.server.url, request.path, request.headers))
        url = urlsplit(request.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        name, _, route = url.path.removeprefix("/api/v1/models/").partition("/repo")
        files = self.commits.get(self.refs.get((name, query.get("Revision"))))
        if files is None:
            request.answer(404, json.dumps({"Code": 10010205001, "Success": False}).encode())
        elif route == "/files":
            folder = {"Name": "docs", "Path": "docs", "Type": "tree", "Size": 0, "Sha256": ""}
            entries = self.edit_listing([listed(*file) for file in files.items()])
            answer = {"Code": 200, "Data": {"Files": [folder, *entries]}, "Success": True}
            request.answer(200, json.dumps(answer).encode())
        elif len(files[query["FilePath"]]) >= LARGE and request.server.url == self.url:
            request.answer(302, headers={"Location": self.store_url + request.path})
        else:
            self.send_file(request, query["FilePath"], files[query["FilePath"]], {})
