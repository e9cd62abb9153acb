"""Exact, fast k-means segmentation of images by colour and position, and of tables."""


# The names are listed in __init__.pyi and load on first use, which keeps start-up short. So does
# lazy_loader itself, as the command cannot handle Ctrl-C until this file has run.
def __getattr__(name: str) -> object:
    import lazy_loader

    load, _, globals()["__all__"] = lazy_loader.attach_stub(__name__, __file__)
    globals()["__getattr__"] = load
    return globals()[name] if name == "__all__" else load(name)


def __dir__() -> list[str]:
    return sorted(globals().get("__all__") or __getattr__("__all__"))
