"""One Panel Viewer for each tab."""
