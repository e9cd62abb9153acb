"""Pictures, figures and windows. Only this package imports matplotlib."""
