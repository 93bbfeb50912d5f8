"""The version, apart from all else so that it can be read without importing numpy."""

VERSION = "0.1.0"
