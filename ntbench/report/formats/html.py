"""A self-contained HTML page, with embedded style and figures and no script."""

from base64 import b64encode
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from ntbench.report.document import Block, Bold, Heading


def render_document(document: Sequence[Block], figure_files: Mapping[str, bytes]) -> str:
    """Render `document`, which must start with its title. `figure_files` has each chart's SVG file by path."""
    loader = PackageLoader(__package__, "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["class_name"] = lambda block: type(block).__name__
    environment.filters["data_uri"] = lambda path: f"data:image/svg+xml;base64,{b64encode(figure_files[path]).decode()}"
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)

    headings = {index: block for index, block in enumerate(document) if isinstance(block, Heading)}
    table_of_contents = {index: heading.text for index, heading in headings.items() if heading.level == 2}
    template = environment.get_template("page.html")
    return template.render(document=document, title=headings[0].text, table_of_contents=table_of_contents)
