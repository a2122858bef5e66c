"""A page's links: reading them from its HTML, resolving them, and whether to follow them."""
