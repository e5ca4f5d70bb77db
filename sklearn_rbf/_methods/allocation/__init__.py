"""The resource-allocating network: units come and go as a stream is read."""
