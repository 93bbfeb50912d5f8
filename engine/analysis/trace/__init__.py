"""Where each NaN and Inf is born, why, and what becomes of it."""
