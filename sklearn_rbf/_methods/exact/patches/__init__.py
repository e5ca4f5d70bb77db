"""A unit on every sample in linear time: overlapping local fits, blended smoothly."""
