"""Sites that speak HTTPS."""

import ssl

from benchmarks.certificates import Authority


class Certificates:
    """An authority that a worker trusts if its SSL_CERT_FILE is `path`."""

    def __init__(self, directory):
        self.path = directory / "authority.pem"
        self.authority = Authority(self.path)

    def site(self, make_site, *arguments, issued_to=None, **options):
        """Its certificate is for its own address, unless it is `issued_to` another."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        site = make_site(*arguments, tls=context, **options)
        file = self.file_of(site)
        self.authority.issue([issued_to or site.address], file)
        context.load_cert_chain(file)
        return site

    def file_of(self, site):
        return self.path.with_name(f"{site.address}.pem")
