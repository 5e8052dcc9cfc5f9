"""Prints edge-logs.json: logs at the edges of KERI's rules, each with the state that keripy reaches on it.

Needs libsodium and `pip install keri==1.1.17`. The keys are fixed, so the output is too.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from keri.core import coring, eventing, parsing, serdering
from keri.db import basing

Event = serdering.SerderKERI
KEYS = [coring.Signer(raw=bytes([seed]) * 32) for seed in range(8)]
FIXED = coring.Signer(raw=bytes([9]) * 32, transferable=False)


def public(*keys: int) -> list[str]:
    return [KEYS[key].verfer.qb64 for key in keys]


def digests(*keys: int) -> list[str]:
    return [coring.Diger(ser=key.encode()).qb64 for key in public(*keys)]


def incept(keys: Sequence[int] = (0,), following: Sequence[int] = (1,), **more: Any) -> Event:
    return eventing.incept(public(*keys), ndigs=digests(*following), **{"code": "E", **more})


def rotate(prior: Event, keys: Sequence[int], **more: Any) -> Event:
    return eventing.rotate(prior.pre, public(*keys), prior.said, sn=prior.sn + 1, ndigs=digests(7), **more)


def interact(prior: Event, **more: Any) -> Event:
    return eventing.interact(**{"pre": prior.pre, "dig": prior.said, "sn": prior.sn + 1, **more})


def signed(event: Event, *signers: tuple[int, int, int | None], **more: Any) -> str:
    """Each signer is a key, its place in the event, and its place among the prior next keys."""
    signatures = [
        KEYS[key].sign(event.raw, index=index, ondex=prior, only=prior is None) for key, index, prior in signers
    ]
    return eventing.messagize(event, sigers=signatures, **more).decode()


def by(key: int, event: Event) -> str:
    return signed(event, (key, 0, 0))


def by_fixed(event: Event) -> str:
    return eventing.messagize(event, sigers=[FIXED.sign(event.raw, index=0)]).decode()


def edited(event: Event, redigest: bool = True, **fields: Any) -> Event:
    """Goes around the checks that keripy makes when it builds an event."""
    sad = {**event.sad, **fields}
    if redigest:
        return Event(sad=sad, makify=True, verify=False)
    return Event(raw=coring.dumps(sad), verify=False)


def cases() -> Iterator[tuple[str, list[str]]]:
    icp = incept()
    first, ixn = by(0, icp), interact(icp)
    yield "an edited inception, signed again", [by(0, edited(icp, False, n=digests(2)))]
    yield "an edited rotation, signed again", [first, by(1, edited(rotate(icp, [1]), False, n=digests(2)))]
    yield "a rotation signed by the old key", [first, by(0, rotate(icp, [1]))]
    yield "a rotation with no inception", [by(1, rotate(icp, [1]))]
    yield "an event of another identity", [first, by(0, interact(icp, pre=incept([2]).pre))]
    yield "two interactions at one sn", [first, by(0, ixn), by(0, interact(icp, data=[{"d": icp.said}]))]
    yield "nested and non-ASCII seals", [first, by(0, interact(icp, data=[{"é": [{"x": 'a "}" b'}]}]))]
    yield "attachments in a wrapper", [signed(icp, (0, 0, 0), pipelined=True)]
    yield "thresholds as JSON numbers", [by(0, incept(intive=True))]
    yield "a threshold of zero", [by(0, edited(icp, kt="0"))]
    yield "a threshold above the keys", [by(0, edited(icp, kt="2"))]

    open_to_all = edited(icp, nt="0")
    yield "a next threshold of zero", [by(0, open_to_all), by(2, rotate(open_to_all, [2]))]
    strict = incept(cnfg=["EO"])
    yield "establishment only", [by(0, strict), by(1, rot := rotate(strict, [1])), by(1, interact(rot))]

    basic = incept(code="D")
    yield "a key as the prefix", [by(0, basic), by(1, rotate(basic, [1]))]
    yield "another's key as the prefix", [by(0, edited(basic, i=public(2)[0]))]
    fixed = eventing.incept([FIXED.verfer.qb64])
    yield "a prefix that cannot rotate", [by_fixed(fixed), by_fixed(interact(fixed))]
    yield "next keys for a prefix that cannot rotate", [by_fixed(edited(fixed, nt="1", n=digests(1)))]

    group = incept([0, 1, 2], [3, 4, 5], isith="2", nsith="2")
    begun = signed(group, (0, 0, 0), (2, 2, 2))
    yield "one key signs twice", [signed(group, (0, 0, 0), (0, 0, 0))]
    yield "a bad signature among enough good ones", [signed(group, (0, 0, 0), (5, 1, 1), (2, 2, 2))]
    yield "next keys change places", [begun, signed(rotate(group, [5, 3], isith="2"), (5, 0, 2), (3, 1, 0))]
    yield "next keys claim the wrong places", [begun, signed(rotate(group, [5, 3], isith="2"), (5, 0, 0), (3, 1, 1))]
    joined = rotate(group, [3, 4, 6], isith="3")
    yield "a new key joins", [begun, signed(joined, (3, 0, 0), (4, 1, 1), (6, 2, None))]
    yield "a next key signs as current only", [begun, signed(joined, (3, 0, 0), (4, 1, None), (6, 2, None))]
    yield "one next key lowers the threshold", [begun, by(3, rotate(group, [3]))]

    # keripy knows more of KERI than the example does. These must be refused by name.
    yield "unsupported: witnesses", [by(0, incept(wits=[FIXED.verfer.qb64], toad=1))]
    yield "unsupported: a witness added", [first, by(1, rotate(icp, [1], adds=[FIXED.verfer.qb64], toad=1))]
    yield "unsupported: delegation", [by(0, eventing.delcept(public(0), icp.pre, ndigs=digests(1)))]
    yield "unsupported: weights", [signed(incept([0, 1], isith=["1/2", "1/2"]), (0, 0, 0), (1, 1, 1))]
    yield "unsupported: next weights", [by(0, incept([0], [1, 2], nsith=["1/2", "1/2"]))]
    yield "unsupported: recovery", [first, by(0, ixn), by(1, rotate(icp, [1]))]


def verdict(messages: list[str]) -> dict[str, Any] | None:
    with basing.openDB() as database:
        judge = eventing.Kevery(db=database, lax=True, local=False)
        for message in messages:
            parsing.Parser().parse(ims=bytearray(message.encode()), kvy=judge)
        for prefix, state in judge.kevers.items():
            keys, following = [key.qb64 for key in state.verfers], [digest.qb64 for digest in state.ndigers]
            return {"prefix": prefix, "sn": state.sn, "said": state.serder.said, "keys": keys, "next": following}
    return None


if __name__ == "__main__":
    print(json.dumps([{"case": name, "messages": log, "state": verdict(log)} for name, log in cases()], indent=1))
