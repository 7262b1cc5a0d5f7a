"""The version of mercer."""

VERSION = "0.1.0"
