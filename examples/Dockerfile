# Adds your Scrapy project to the Longline image. From the folder that holds your scrapy.cfg:
#   docker build --file path/to/this/Dockerfile --tag my-crawler .
FROM longline
COPY --chown=10001 . /home/longline/project
WORKDIR /home/longline/project
USER root
RUN if [ -f requirements.txt ]; then pip install --no-cache-dir -r requirements.txt; fi
USER 10001
# Replace NAME with your spider's name.
CMD ["crawler", "--spider", "NAME"]
