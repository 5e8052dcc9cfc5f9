"""Pays a fine through any node of a cluster: pay.py ENDPOINT FINE CENTS REFERENCE"""

import datetime
import json
import sys
import time

import cbor2
import zenoh


def pay(endpoint: str, fine: str, cents: int, reference: str) -> dict[str, object]:
    scouting = {"multicast": {"enabled": False}, "gossip": {"enabled": False}}
    settings = {"mode": "client", "connect": {"endpoints": [endpoint]}, "scouting": scouting}
    command = {
        "target": "fine",
        "id": fine.encode(),
        "name": "Pay",
        "body": cbor2.dumps({"on": datetime.date.today().isoformat(), "amount": cents}),
        "command_id": reference,
    }
    frame = cbor2.dumps({"v": 1, "command": command})
    with zenoh.open(zenoh.Config.from_json5(json.dumps(settings))) as session:
        # With no reply the outcome is unknown, and the command id makes it safe to ask again.
        for _ in range(50):
            for reply in session.get("bombay/bus/commands", payload=frame, consolidation=zenoh.ConsolidationMode.NONE):
                if reply.ok is not None:
                    answer: dict[str, object] = cbor2.loads(reply.ok.payload.to_bytes())["answer"]
                    return answer
            time.sleep(0.1)
    sys.exit("no node answered")


if __name__ == "__main__":
    print(pay(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]))
