SPIDER_MODULES = ["shop.spiders"]
DOWNLOADER_MIDDLEWARES = {"shop.components.Stamp": 500}
SPIDER_MIDDLEWARES = {"shop.components.Trail": 500}
ITEM_PIPELINES = {"shop.components.Discard": 100}
RETRY_TIMES = 1
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
