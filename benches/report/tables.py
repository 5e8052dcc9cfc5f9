"""The rounds as Markdown tables, padded so that they read in a terminal too."""

from figures import INLINE, OURS, SUPERVISED, TARGETS, Rounds, Target, amount, median


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def verdict(rounds: Rounds, target: Target, subject: str) -> str:
    if subject not in rounds[target.workload]:
        return ""
    ratio = target.ratio(rounds, subject)
    return f"{ratio:.2f}×, {'met' if target.is_met(ratio) else 'missed'}"


def targets(rounds: Rounds) -> str:
    rows = [["workload", "beside", "target", "Bombay", "under a supervisor"]]
    for target in TARGETS:
        if target.workload in rounds and (target.beside or target.workload) in rounds:
            beside = target.best(rounds) + (f", the best of {len(target.peers)}" if len(target.peers) > 1 else "")
            beside = f"its own `{target.beside}`" if target.beside else beside
            quality = "as small" if "bytes" in target.workload else "as fast"
            aim = f"at most {target.factor}× the cost" if target.ceiling else f"{target.factor}× {quality}"
            supervised = verdict(rounds, target, SUPERVISED) if target.subject == OURS else ""
            name = f"`{target.workload}`" + (", inline" if target.subject == INLINE else "")
            rows.append([name, beside, aim, verdict(rounds, target, target.subject), supervised])
    return f"{table(rows)}\n\nThe disk took {amount('disk_sync', median(rounds, 'disk_sync', 'disk'))} to sync 4 KiB."


def medians(rounds: Rounds) -> str:
    rows = [["workload", "subject", "median", "lowest to highest", "cost, if Bombay's is 1"]]
    for workload, subjects in rounds.items():
        ours = median(rounds, workload, OURS) if OURS in subjects else 0
        for number, (subject, values) in enumerate(subjects.items()):
            value = median(rounds, workload, subject)
            spread = f"{amount(workload, min(values))} to {amount(workload, max(values))}" if len(values) > 1 else ""
            ratio = f"{value / ours:.2f}" if ours and subject != OURS else ""
            rows.append(["" if number else f"`{workload}`", subject, amount(workload, value), spread, ratio])
    return table(rows)
