"""The version of ntbench. It has its own module so that setup.cfg and every layer can read it."""

VERSION = "0.2.0"
