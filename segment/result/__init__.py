"""What every method gives back, and the files that it is saved as."""
