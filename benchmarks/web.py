"""The test web: one nginx process that serves a workload's domains."""

import gzip
import os
import re
import shutil
from pathlib import Path

from benchmarks.certificates import Authority
from benchmarks.workloads import Workload
from longline.local.processes.child import free_port
from longline.local.servers.server import Server
from longline_shared.errors import LonglineError

_ECHO_MODULE = Path("/usr/lib/nginx/modules/ngx_http_echo_module.so")
# One certificate for every address would make each handshake far dearer than a real one.
_ADDRESSES_PER_CERTIFICATE = 10

_MAIN = """\
daemon off;
master_process off;
pid nginx.pid;
error_log stderr notice;
events { worker_connections 16384; }
http {
    access_log off;
    log_format sizes '$status $bytes_sent $request_length';
    log_not_found off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    types { text/html html; text/plain txt; }
    default_type application/octet-stream;
    charset utf-8;
    sendfile on;
    keepalive_requests 1000000;
    open_file_cache max=2000;
    %(servers)s
}
"""

# It has rules for a crawler to check, and none that matches a page.
_ROBOTS = r"""
    location = /robots.txt {
        default_type text/plain;
        return 200 "User-agent: *\nDisallow: /private/\nDisallow: /*?session=\n";
    }
"""

# There cannot be a socket for each of 100,000 addresses. This server has one for them all, and
# drops any client that is not on loopback.
_PLAIN = """
    geo $outsider { default 1; 127.0.0.0/8 0; }
    geo $server_addr $site { %(sites)s }
    server {
        listen %(port)d backlog=4096;
        if ($outsider) { return 444; }
        root $site;
        %(directives)s
        %(robots)s
    }
"""

# A URL's delay comes from its hash, so every crawler meets the same delays. They are timers in
# nginx, and the pages are compressed beforehand, which leaves the cores to the crawler.
_REALISTIC = """
    split_clients $server_addr$request_uri $latency { %(latencies)s * 0.5; }
    map $server_addr $delay { default $latency; %(hanging)s }
    ssl_protocols TLSv1.2 TLSv1.3;
    gzip_static always;
    gunzip on;
    %(headers)s
"""

_REALISTIC_SERVER = """
    server {
        %(listen)s
        ssl_certificate %(certificate)s;
        ssl_certificate_key %(certificate)s;
        root compressed;
        %(robots)s
        location / { echo_sleep $delay; echo_exec @page; }
        location @page { }
    }
"""


class Web(Server):
    """nginx, serving `workload`."""

    name = "nginx"
    # Logged once every socket listens.
    _ready_line = re.compile(r"getrlimit\(RLIMIT_NOFILE\)")

    def __init__(self, directory: Path, workload: Workload) -> None:
        super().__init__(directory)
        self._authority = self.directory / "authority.pem"
        self._workload = workload
        self._port = free_port()

    def url(self, seed: str) -> str:
        """Turn one of the workload's seeds into a URL."""
        scheme = "https" if self._workload.realistic else "http"
        address, _, path = seed.partition("/")
        return f"{scheme}://{address}:{self._port}/{path}"

    def crawler_environment(self) -> dict[str, str]:
        """Return the variables with which a crawler trusts this web and a spider finds it."""
        environment = {}
        if self._workload.realistic:
            environment["SSL_CERT_FILE"] = str(self._authority)
        if self._workload.crawl_spider:
            environment["BENCHMARK_SEEDS"] = " ".join(map(self.url, self._workload.seeds))
        return environment

    def _prepare(self) -> list[str]:
        nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        realistic = self._workload.realistic
        if not nginx or (realistic and not _ECHO_MODULE.exists()):
            raise LonglineError("nginx or its echo module is missing. scripts/bench installs both.")
        servers = self._realistic_servers() if realistic else self._plain_server()
        modules = f"load_module {_ECHO_MODULE};\n" if realistic else ""
        configuration = self.directory / "nginx.conf"
        configuration.write_text(modules + _MAIN % {"servers": servers})
        return [nginx, "-e", "stderr", "-p", str(self.directory), "-c", str(configuration)]

    def _plain_server(self) -> str:
        sites = self._workload.sites
        usual = next(iter(sites.values()))
        others = [f'{address} "{site}";' for address, site in sites.items() if site != usual]
        folders = " ".join([f'default "{usual}";', *others])
        own = {"sites": folders, "directives": self._workload.directives}
        return _PLAIN % {**own, "port": self._port, "robots": _ROBOTS}

    def _realistic_servers(self) -> str:
        self._compress_pages()
        configuration = _REALISTIC % {
            "latencies": " ".join(f"10% {step * 0.05:.2f};" for step in range(1, 10)),
            "headers": "add_header X-Robots-Tag nofollow;" if self._workload.read_links else "",
            "hanging": " ".join(f"{address} 600;" for address in self._workload.hanging),
        }
        authority = Authority(self._authority)
        addresses = list(self._workload.sites)
        for start in range(0, len(addresses), _ADDRESSES_PER_CERTIFICATE):
            group = addresses[start : start + _ADDRESSES_PER_CERTIFICATE]
            certificate = f"{group[0]}.pem"
            authority.issue(group, self.directory / certificate)
            configuration += _REALISTIC_SERVER % {
                "listen": " ".join(f"listen {address}:{self._port} ssl;" for address in group),
                "certificate": certificate,
                "robots": _ROBOTS,
            }
        return configuration

    def _compress_pages(self) -> None:
        folder = self.directory / "compressed"
        folder.mkdir(exist_ok=True)
        for site in set(self._workload.sites.values()):
            for page in site.glob("*.html"):
                (folder / f"{page.name}.gz").write_bytes(gzip.compress(page.read_bytes(), 6))

    def _cause(self, output: str) -> str:
        return " ".join(output.strip().splitlines()[-1:])
