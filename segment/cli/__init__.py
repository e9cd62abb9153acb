"""The command line: parsing, printing, and runs over many inputs."""
