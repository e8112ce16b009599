"""The classifiers that samplers and `compare` fit, and the encoding of their inputs."""
