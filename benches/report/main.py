"""main.py table|json|page: sums up the rounds on standard input."""

import json
import sys

import figures
import page
import tables


def main(form: str) -> None:
    rounds = figures.read(sys.stdin)
    if form == "json":
        for workload, subjects in rounds.items():
            for subject in subjects:
                value = figures.median(rounds, workload, subject)
                print(json.dumps({"workload": workload, "subject": subject, "value": value}))
        return
    print(tables.medians(rounds), tables.targets(rounds), sep="\n\n")
    if form == "page":
        page.write(rounds)


if __name__ == "__main__":
    main(sys.argv[1])
