"""--help in sections, with what most runs need first."""

import click

SECTIONS = {
    "What to keep": "box keep drop",
    "Common": "n_clusters n_regions superpixels features select marks overlay show output model",
    "Better labels": "smooth texture flatten min_size merge color_space position_weight colors",
    "Selections": "invert largest fill_holes objects split",
    "More files": "gif figure frames masks ids probabilities svg geojson as_json",
    "What the table is": "columns ignore classes header decimal sheet",
    "What the data is": (
        "mask stack channel_axis bands value_range nodata alpha spacing z_spacing unit max_pixels"
    ),
    "The fit": "init n_init max_iter tol empty standardize rng",
    "The run": "jobs threads resume dask version help",
}


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {flag.name: flag.get_help_record(ctx) for flag in self.get_params(ctx)}
        for title, names in SECTIONS.items():
            if listed := [row for name in names.split() if (row := rows.get(name))]:
                with formatter.section(title):
                    formatter.write_dl(listed)
