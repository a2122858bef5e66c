"""An ordinary Scrapy project. Only the `cases` spider knows of Longline."""
