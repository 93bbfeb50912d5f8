"""What one browser tab has open and is running. No widgets."""
