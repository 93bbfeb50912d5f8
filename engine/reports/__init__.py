"""What the reports of all commands share."""
