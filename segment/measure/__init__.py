"""Connected components, and the sizes, shapes and contours of labelled regions."""
