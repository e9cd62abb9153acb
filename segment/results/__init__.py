"""What the methods return, and the functions that save it."""
