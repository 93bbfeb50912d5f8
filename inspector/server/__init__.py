"""Serving the dashboard: starting and stopping a server, and each visit to it."""
