"""The colours of a picture as people see them: the inks of flat artwork, or a photo's swatches."""
