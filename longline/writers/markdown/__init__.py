"""A corpus of Markdown files, as a folder or as a zip of one."""
