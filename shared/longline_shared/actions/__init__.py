"""Commands other than crawls: the built-in ones, and users' plugins, which work the same way."""
