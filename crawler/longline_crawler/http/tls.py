"""What libcurl is to trust: the system's authorities, under Scrapy's TLS settings."""

import os
import ssl
from typing import Any

import pycurl
from OpenSSL import crypto
from scrapy.settings import BaseSettings

from longline_crawler.http.transfer import Options

_VERSIONS = ("TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3")


def _version(settings: BaseSettings, name: str, prefix: str) -> int:
    if not (given := settings[name]):
        return 0
    if given not in _VERSIONS:
        raise ValueError(f"{name} is {given!r}, and not one of {', '.join(_VERSIONS)}")
    return int(getattr(pycurl, prefix + given.replace(".", "_")))


class Trust:
    """The same rules for sites, for HTTPS proxies, and for chains that Longline completes."""

    def __init__(self, settings: BaseSettings) -> None:
        paths = ssl.get_default_verify_paths()
        # libcurl reads a file once for each pool, but with a folder too, for each connection.
        has_folder = not paths.cafile or paths.openssl_capath_env in os.environ
        self._file, self._folder = paths.cafile, paths.capath if has_folder else None
        self._store: crypto.X509Store | None = None
        verifies = settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        versions = _version(settings, "DOWNLOAD_TLS_MIN_VERSION", "SSLVERSION_")
        versions |= _version(settings, "DOWNLOAD_TLS_MAX_VERSION", "SSLVERSION_MAX_")
        own: dict[str, Any] = {
            "CAINFO": self._file,
            "CAPATH": self._folder,
            "SSL_VERIFYPEER": verifies,
            "SSL_VERIFYHOST": 2 * verifies,
            "SSLVERSION": versions,
            "SSL_CIPHER_LIST": settings["DOWNLOADER_CLIENT_TLS_CIPHERS"] or None,
        }
        self.options: Options = {getattr(pycurl, name): value for name, value in own.items()}
        self.proxy_options: Options = {getattr(pycurl, f"PROXY_{n}"): v for n, v in own.items()}

    def authorities(self) -> crypto.X509Store:
        if self._store is None:
            self._store = crypto.X509Store()
            self._store.load_locations(self._file, self._folder)
        return self._store
