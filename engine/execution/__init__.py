"""The stepper, its backends and the worker process."""
