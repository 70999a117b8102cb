"""Draws groups of timed bars as SVG, in panels side by side."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

# For each group, each entrant's time in ms.
Panel = Mapping[str, Mapping[str, float]]

MARGIN, LINE, BAR, GAP = 16, 22, 13, 10
LABEL_WIDTH, LONGEST_BAR, FIGURE_WIDTH = 90, 240, 60
PANEL_WIDTH = LABEL_WIDTH + LONGEST_BAR + FIGURE_WIDTH
LEGEND_WIDTH = PANEL_WIDTH // 2


def add_text(svg: Element, x: float, y: float, text: str, style: str = "") -> None:
    SubElement(svg, "text", x=f"{x:.0f}", y=f"{y + BAR - 3:.0f}", style=style).text = text


def add_bar(svg: Element, x: float, y: float, width: float, colour: str) -> None:
    box = {"x": x, "y": y, "width": width, "height": BAR - 2}
    SubElement(svg, "rect", {key: f"{value:.1f}" for key, value in box.items()}, fill=colour)


def add_panel(svg: Element, left: int, y: int, panel: Panel, colours: Mapping[str, str]) -> int:
    """Each group has a scale of its own, since one model takes a thousand times another's time.
    Returns where the panel ends."""
    for group, times in panel.items():
        add_text(svg, left, y, group)
        for entrant, ms in times.items():
            width = LONGEST_BAR * ms / max(times.values())
            add_bar(svg, left + LABEL_WIDTH, y, width, colours[entrant])
            figure = f"{ms:#.3g}".rstrip(".")
            add_text(svg, left + LABEL_WIDTH + width + 4, y, figure, "font-size:10px")
            y += BAR
        y += GAP
    return y


def draw(title: str, panels: Mapping[str, Panel], colours: Mapping[str, str]) -> str:
    """`colours` is also the legend."""
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", style="font:12px sans-serif")
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    add_text(svg, MARGIN, MARGIN, title, "font-weight:bold")

    y = MARGIN
    for index, (entrant, colour) in enumerate(colours.items()):
        row, column = divmod(index, 2 * len(panels))
        x, y = MARGIN + column * LEGEND_WIDTH, MARGIN + (1 + row) * LINE
        add_bar(svg, x, y, BAR, colour)
        add_text(svg, x + BAR + 5, y, entrant)

    y += LINE + GAP
    bottom = y
    for index, (heading, panel) in enumerate(panels.items()):
        left = MARGIN + index * PANEL_WIDTH
        add_text(svg, left, y, heading, "font-weight:bold")
        bottom = max(bottom, add_panel(svg, left, y + LINE, panel, colours))
    svg.set("width", str(2 * MARGIN + len(panels) * PANEL_WIDTH))
    svg.set("height", str(bottom + MARGIN - GAP))
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"
