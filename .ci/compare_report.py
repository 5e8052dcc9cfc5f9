"""compare_report.py fines|loans FILE: compares the JSON report on standard input with what a clean log adds up to."""

import collections
import csv
import decimal
import json
import sys
from datetime import date

Figure = int | dict[str, int]

COUNTED = {
    "Create Fine": "fines",
    "Insert Fine Notification": "notified",
    "Add penalty": "penalties",
    "Payment": "payments",
    "Send for Credit Collection": "collections",
}
SUMMED = {"Create Fine": ("issued_cents", "amount"), "Payment": ("paid_cents", "paymentAmount")}
LOANS_COUNTED = {
    "A_SUBMITTED": "applications",
    "O_SENT": "offers",
    "A_ACTIVATED": "activated",
    "A_DECLINED": "declined",
    "A_CANCELLED": "cancelled",
}
BANKS_SYSTEM = "112"


def fines(path: str) -> dict[str, Figure]:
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


def loans(path: str) -> dict[str, Figure]:
    """A lapse is counted from the row with which the bank's own system cancels, on the 31st day after the offer."""
    totals: collections.Counter[str] = collections.Counter()
    months: collections.Counter[str] = collections.Counter()
    lapses: collections.Counter[str] = collections.Counter()
    offered: dict[str, date] = {}
    with open(path, newline="", encoding="utf-8") as log:
        for row in csv.DictReader(log):
            activity, case, day = row["activity"], row["case_id"], date.fromisoformat(row["timestamp"][:10])
            if activity in LOANS_COUNTED:
                totals[LOANS_COUNTED[activity]] += 1
            if activity == "A_SUBMITTED":
                totals["requested"] += int(row["case:AMOUNT_REQ"])
                months[f"{day:%Y-%m}"] += 1
            elif activity == "O_SENT":
                offered[case] = day
            elif activity == "A_CANCELLED" and row["org:resource"] == BANKS_SYSTEM and (day - offered.get(case, day)).days == 31:
                lapses[str(day)] += 1
    totals["open"] = totals["applications"] - totals["activated"] - totals["declined"] - totals["cancelled"]
    return {**totals, "lapsed": lapses.total(), "applications_by_month": dict(months), "lapsed_by_day": dict(lapses)}


def main(example: str, path: str) -> None:
    report: dict[str, Figure] = json.load(sys.stdin)
    expected, timed = (fines(path), "penalties") if example == "fines" else (loans(path), "lapsed")
    if wrong := [name for name, figure in expected.items() if report[name] != figure]:
        sys.exit(f"the report differs from the log in {', '.join(wrong)}")
    print(f"the report agrees with the log: {expected[timed]} {timed}, each on its day")


if __name__ == "__main__":
    main(*sys.argv[1:])
