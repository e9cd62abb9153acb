"""Work on label images of any dimension, whatever made them."""
