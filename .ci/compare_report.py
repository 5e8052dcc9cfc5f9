"""Compares the JSON report on standard input with what the rows of a clean log add up to."""

import collections
import csv
import decimal
import json
import sys

Figure = int | dict[str, int]

COUNTED = {
    "Create Fine": "fines",
    "Insert Fine Notification": "notified",
    "Add penalty": "penalties",
    "Payment": "payments",
    "Send for Credit Collection": "collections",
}
SUMMED = {"Create Fine": ("issued_cents", "amount"), "Payment": ("paid_cents", "paymentAmount")}


def figures(path: str) -> dict[str, Figure]:
    totals: collections.Counter[str] = collections.Counter()
    days: collections.Counter[str] = collections.Counter()
    with open(path, newline="", encoding="utf-8") as log:
        for row in csv.DictReader(log):
            activity = row["activity"]
            if activity in COUNTED:
                totals[COUNTED[activity]] += 1
            if activity in SUMMED:
                total, column = SUMMED[activity]
                totals[total] += int(decimal.Decimal(row[column]) * 100)
            if activity == "Add penalty":
                days[row["timestamp"].partition("T")[0]] += 1
    return {**totals, "penalties_by_day": dict(days)}


def main() -> None:
    report: dict[str, Figure] = json.load(sys.stdin)
    expected = figures(sys.argv[1])
    if wrong := [name for name, figure in expected.items() if report[name] != figure]:
        sys.exit(f"the report differs from the log in {', '.join(wrong)}")
    print(f"the report agrees with the log: {expected['penalties']} penalties, each on its day")


if __name__ == "__main__":
    main()
