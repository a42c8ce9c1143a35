"""Opening, probing and decoding video and pictures."""
