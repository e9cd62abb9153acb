"""`segment compile`."""

import click

from segment.cli import flags
from segment.cli.console import Console


@click.command(context_settings=flags.CONTEXT)
@click.pass_obj
def compile_kernels(console: Console, /) -> int:
    """Compile what the usual jobs need, so that their first run is as quick as later ones.

    For container images and cluster workers: run it on the kind of processor that will do the work.
    The code is kept in the folder that NUMBA_CACHE_DIR names, or else beside the package or in your
    cache folder.
    """
    from segment.cli.rehearsal import rehearse

    rehearse()
    console.close()
    console.notice("the usual kernels are compiled")
    return 0
