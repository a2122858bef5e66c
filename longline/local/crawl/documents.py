"""`crawl --documents`: the extensions that stay denied when PDFs and office files are wanted."""

_DOCUMENTS = frozenset(
    {"pdf", "rtf", "odt", "ods", "odp", "odg"}
    | {"doc", "docb", "docm", "docx", "dot", "dotm", "dotx"}
    | {"xls", "xlsb", "xlsm", "xlsx", "xlt", "xltm", "xltx"}
    | {"pot", "potm", "potx", "pps", "ppsm", "ppsx", "ppt", "pptm", "pptx"}
)


def without_documents(denied: list[object] | None) -> list[object]:
    """A command's `deny_extensions`, or else the built-in spiders' default, less the documents."""
    if denied is None:
        from scrapy.linkextractors import IGNORED_EXTENSIONS

        # A link is judged by its last extension, so `tar.gz` counts as `gz`.
        denied = [*sorted({extension.rpartition(".")[2] for extension in IGNORED_EXTENSIONS})]
    return [name for name in denied if str(name).lower().lstrip(".") not in _DOCUMENTS]
