"""The self-contained HTML report. It has no scripts and no external resources, and all its text is escaped."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape
from io import BytesIO

from PIL import Image

from .. import __version__
from ..analysis.evaluation import Evaluation
from ..analysis.findings import FLAG_THRESHOLD, Finding
from ..analysis.groups import Comparison
from ..analysis.measures import compute_explained_variance
from ..errors import ShapePriorError
from ..io.atomic import FilePath, write_atomically
from ..model.model import Model
from . import charts
from .overlays import ADD_COLOUR, MASK_COLOUR, REMOVE_COLOUR, plot_overlay
from .q_maps import MapKind, describe_q_map, plot_q_maps, resolve_map_kind
from .summaries import describe_model

MAX_SURFACE_FIGURES = 12
_Q_MAP_WIDTH = 1500
_PIXELS_PER_CSS_PIXEL = 1.4
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #22262b; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5d9de } h3 { margin-bottom: .3rem }
img { max-width: 100%; height: auto } pre { white-space: pre-wrap; font-size: .9rem }
table { border-collapse: collapse; width: 100% } th { text-align: left }
td, th { padding: .3rem .6rem; border-bottom: 1px solid #e6e8eb; vertical-align: top }
td:nth-child(3), td:nth-child(4), figcaption { overflow-wrap: anywhere } .flagged { color: #a5122b; font-weight: 600 }
figure img { display: block; margin: .5rem auto 0 } .swatch { display: inline-block; width: .8rem; height: .8rem }
figure { margin: 1rem 0; padding: .7rem; border: 1px solid #d5d9de; border-radius: 6px; break-inside: avoid }
.key { display: inline-block; width: 7rem; height: .8rem } footer { color: #5b626b; margin-top: 3rem }
"""
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report(
    path: FilePath,
    model: Model | None = None,
    *,
    findings: Sequence[Finding] | None = None,
    evaluation: Evaluation | None = None,
    comparison: Comparison | None = None,
) -> None:
    """Write an HTML page to `path`, with a section for each of `model`, `findings`, `evaluation` and `comparison`.

    At least one must be given. Only `findings` put case names in the page.
    """
    sections = [
        *(_render_findings(findings) if findings else ()),
        *(_render_comparison(comparison) if comparison else ()),
        *(_render_evaluation(evaluation) if evaluation else ()),
        *(_render_model(model, with_compactness=evaluation is None) if model else ()),
    ]
    if not sections:
        raise ShapePriorError("a report needs at least one of model, findings, evaluation and comparison")
    page = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>ShapePrior report</title>',
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">',
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{_STYLE}</style></head>',
        "<body><h1>ShapePrior report</h1>",
        *sections,
        f"<footer>ShapePrior {__version__}. Research software, not a medical device.</footer></body></html>\n",
    ]
    with write_atomically(path) as staged:
        staged.write_text("\n".join(page), encoding="utf-8", errors="backslashreplace")


def _render_findings(findings: Sequence[Finding]) -> Iterator[str]:
    flagged, scale = [finding for finding in findings if finding.flagged], charts.RESIDUAL_SCALE
    yield f"<h2>Check: {len(flagged):,} of {len(findings):,} need a look</h2>"
    yield f"<p>A score above {FLAG_THRESHOLD} is flagged.</p>"
    yield "<table><thead><tr><th>Score<th>Flag<th>Case<th>Volume<th>Estimated Dice<th>Reason</thead><tbody>"
    for finding in findings:
        score, volume, dice = finding.format_measurements()
        yield (
            f'<tr><td>{score}<td class="flagged">{"look" * finding.flagged}'
            f"<td>{escape(finding.title)}<td>{volume}<td>{dice}<td>{escape(finding.reason)}</tr>"
        )
    yield "</tbody></table>"
    mask, add, remove = (
        f'<span class="swatch" style="background: {colour}"></span>&nbsp;'
        for colour in (MASK_COLOUR, ADD_COLOUR, REMOVE_COLOUR)
    )
    yield (
        f"<p>The slices of a flagged case pass through its worst fault, and show {mask}the mask, {add}proposed "
        f"additions and {remove}proposed removals. The colour of a surface shows how far the mask lies from the fitted "
        'organ, in standard deviations: 0&nbsp;<span class="key" style="background: linear-gradient(to right, '
        f'{", ".join(scale.stops)})"></span>&nbsp;{scale.high}</p>'
    )
    for index, finding in enumerate(flagged or findings[:3]):
        yield _render_case(finding, with_surface=index < MAX_SURFACE_FIGURES)


def _render_case(finding: Finding, with_surface: bool) -> str:
    """Return the figure of `finding`: its overlay, and its surface coloured by deviation if `with_surface`."""
    images = []
    if finding.overlay:
        image_format = "png" if finding.overlay.grey is None else "jpeg"  # A scan is several times larger as PNG.
        alt_text = "The outline of the mask and its proposed corrections"
        images.append(_render_figure(plot_overlay(finding.overlay), alt_text, image_format))
    if with_surface and finding.surface and finding.surprise is not None:
        figure = charts.plot_residuals(finding.surface, finding.surprise)
        images.append(_render_figure(figure, "The mask, coloured by deviation from the model"))
    caption = f"<b>{escape(finding.title)}</b> ({finding.format_measurements()[0]}): {escape(finding.reason)}"
    return f"<figure><figcaption>{caption}</figcaption>{''.join(images)}</figure>" if images else ""


def _render_comparison(comparison: Comparison) -> Iterator[str]:
    if variable := escape(comparison.variable):
        title = f"Where shape changes with {variable}"
        key = f"As {variable} rises, the surface moves outward in red, and inward in blue."
    else:
        first, second = map(escape, comparison.groups)
        title = f"Where {second} differs from {first}"
        key = f"In red {second} lies outside {first}, and in blue inside."
    yield f"<h2>{title}</h2><pre>{escape(comparison.summary)}</pre><p>{key}</p>"
    yield _render_figure(charts.plot_difference(comparison), "The difference at each point, on the mean shape")


def _render_evaluation(evaluation: Evaluation) -> Iterator[str]:
    yield (
        f"<h2>Quality</h2><p>From {evaluation.folds} folds, with standard errors. Generalisation is how closely a "
        "prior can rebuild an unseen case. Specificity is how far its random shapes lie from the nearest real one. "
        "Likelihood is the log density of an unseen case's points and edges.</p>"
    )
    yield _render_figure(charts.plot_evaluation(evaluation), "Each measure of quality against cohort size")


def _render_model(model: Model, with_compactness: bool) -> Iterator[str]:
    yield f"<h2>Model</h2><pre>{escape(describe_model(model)[0])}</pre><h3>q* maps</h3>"
    kinds: list[MapKind] = [resolve_map_kind(model, "significant"), "raw", "shrunk"]
    for kind in dict.fromkeys(kinds):
        image = _render_figure(plot_q_maps(model, kind, _Q_MAP_WIDTH), describe_q_map(model, kind))
        yield image if kind == kinds[0] else f"<details><summary>{kind.capitalize()} q*</summary>{image}</details>"
    yield "<h3>Modes</h3>" + _render_figure(charts.plot_modes(model), "The first modes of variation")
    if with_compactness:
        figure = charts.plot_compactness(compute_explained_variance(model.pca))
        yield "<h3>Compactness</h3>" + _render_figure(figure, "The fraction of variance against the number of modes")


def _render_figure(figure: Image.Image, alt_text: str, image_format: str = "png") -> str:
    buffer = BytesIO()
    figure.save(buffer, image_format, quality=85, subsampling=0)  # PNG ignores both options.
    width, height = (round(pixels / _PIXELS_PER_CSS_PIXEL) for pixels in figure.size)
    source = f"data:image/{image_format};base64,{b64encode(buffer.getvalue()).decode()}"
    return f'<img alt="{escape(alt_text)}" width="{width}" height="{height}" src="{source}">'
