"""The other crawlers. These programs run in the peers' environment, which has no Longline."""
