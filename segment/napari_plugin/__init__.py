"""The napari plug-in: two panels over the public library. napari finds them in napari.yaml."""
