"""What the commands compute: scan, run, trace, diff and fix."""
