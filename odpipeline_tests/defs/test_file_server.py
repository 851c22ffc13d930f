import subprocess
import sys
from http.client import HTTPConnection

from odpipeline.defs import file_server
from odpipeline_tests.defs.driving import Deployment, metadata


def test_the_links_open_what_is_published_and_nothing_else_is_served(tiny):
    links = metadata(Deployment(tiny).materialise("published"), "published")
    data = tiny.root / "data"
    origin = file_server.link_to(data, "").removesuffix("/")

    def get(path, **headers):
        connection = HTTPConnection(origin.removeprefix("http://"))
        connection.request("GET", path.removeprefix(origin), headers=headers)
        with connection.getresponse() as response:
            return response.read() if response.status == 200 else response.status

    command = [sys.executable, "-m", file_server.__name__, data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert origin in server.stdout.readline()
        assert get(links["open_report"]) == (data / "reports/2025-05.html").read_bytes()
        assert b"flows.csv" in get(links["open_exports"])
        private = ["/", "/raw/2025-05-01.csv", "/reports/../catalog.duckdb", "/exports/%2e%2e/warehouse/FORMAT"]
        assert {*map(get, private), get(links["open_report"], Host="elsewhere.example")} == {404}
    assert server.returncode == 0
