"""Units that read and write Kafka topics."""
