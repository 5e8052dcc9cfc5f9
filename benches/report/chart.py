"""The workloads that have a target, as bars. Each has its own scale, which starts at zero."""

from figures import OURS, TARGETS, Rounds, amount, median

COLUMNS = 2
PANEL = 400
LABEL = 130
BAR = 190
ROW = 18


def svg(rounds: Rounds) -> str:
    shapes: list[str] = []
    bottoms = [10] * COLUMNS
    for workload in dict.fromkeys(target.workload for target in TARGETS if not target.beside):
        column = bottoms.index(min(bottoms))
        x, y = 10 + column * PANEL, bottoms[column] + ROW
        shapes.append(f'<text x="{x}" y="{y}" font-weight="bold">{workload}</text>')
        values = sorted((median(rounds, workload, subject), subject) for subject in rounds[workload])
        for value, subject in values:
            y += ROW
            width = max(1, round(BAR * value / values[-1][0]))
            colour = "#d9541e" if subject.startswith(OURS) else "#9aa5b1"
            shapes += [
                f'<text x="{x + LABEL - 6}" y="{y}" text-anchor="end">{subject}</text>',
                f'<rect x="{x + LABEL}" y="{y - 11}" width="{width}" height="13" fill="{colour}"/>',
                f'<text x="{x + LABEL + width + 6}" y="{y}">{amount(workload, value)}</text>',
            ]
        bottoms[column] = y + ROW
    box = f"0 0 {COLUMNS * PANEL + 10} {max(bottoms)}"
    start = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" font-family="sans-serif" font-size="12">'
    return "\n".join([start, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
