"""Signs in to Cockpit as a browser would, and downloads one file: USER PASSWORD PATH."""

import base64
import http.client
import json
import sys

user, password, path = sys.argv[1:]


def get(url, **headers):
    web = http.client.HTTPConnection("127.0.0.1:9443", timeout=200)
    web.request("GET", url, headers=headers)
    return web.getresponse()


login = base64.b64encode(f"{user}:{password}".encode()).decode()
signed_in = get("/cockpit/login", Authorization=f"Basic {login}")
if signed_in.status != 200:
    print(signed_in.status)
    sys.exit()
cookie = signed_in.headers["Set-Cookie"].partition(";")[0]
assert get("/cockpit/@localhost/files/index.html", Cookie=cookie).status == 200
channel = base64.b64encode(json.dumps({"payload": "fsread1", "path": path}).encode()).decode()
file = get(f"/cockpit/channel/{json.load(signed_in)['csrf-token']}?{channel}", Cookie=cookie)
print(file.read().decode().strip() if file.status == 200 else file.status)
