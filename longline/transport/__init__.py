"""The one way to send a command and hear its reply, through Kafka or straight to Redis."""
