"""The guard in the path of live traffic.

There is one relay path: `GuardMiddleware`. `guard serve` is that middleware around a `Forwarder`.

    middleware   picks out chat requests and reads their bodies
    exchange     relays one reply: live, or held until it is settled
    inquiry      joins the request to its history, and asks the gate and the judge
    settle       carries out the policy: recheck, retry, block
    ledger       stores, counts and logs the turn, once
    runtime      what all turns share: detector, judge queue, memory, metrics, log
"""

from guard.proxy.middleware import GuardMiddleware

__all__ = ["GuardMiddleware"]
