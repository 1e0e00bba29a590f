"""What admins and users are told."""

from __future__ import annotations

import time

from .cases import Case
from .facts import Seen

_HEALTHS_ADVICE = "; run gpu-reset or reboot"


def faults(case: Case) -> str:
    texts = (text.removesuffix(_HEALTHS_ADVICE) for text in case.faults.values())
    return "; ".join(texts) or "an earlier repair has left it drained"


def cure(name: str, seen: Seen) -> str:
    if seen.is_off:
        return "it is off, so switched it on"
    return f"tried a {name}" + (f", since its BMC shows: {seen.crash}" if seen.crash else "")


def steps(case: Case) -> str:
    """The case's whole story, with times."""
    return "".join(
        f"{time.strftime('%F %T %Z', time.localtime(moment))}  {sentence}\n"
        for moment, sentence in case.steps
    )


def notice(case: Case, why: str) -> str:
    return f"{case.node} needs a look (repair {case.number}): {faults(case)}; {why}."


def hand_over(case: Case, earlier: Case | None, why: str) -> str:
    tried = [
        f"a {attempt.cure} on {time.strftime('%F at %H:%M', time.localtime(attempt.at))}"
        for one in filter(None, (earlier, case))
        for attempt in one.attempts
    ]
    return (
        f"{case.node} stays out of service: {faults(case)}; {why}.\n"
        f"Tried: {', '.join(tried) or 'nothing'}.\n"
        f"For the vendor: rackwright history INV --repair {case.number} --out DIR\n"
        f"Once it is mended: rackwright resume INV {case.node}"
    )


def halt(nodes: list[str]) -> str:
    more = f" and {len(nodes) - 10} more" if len(nodes) > 10 else ""
    return (
        f"{', '.join(nodes[:10])}{more} have failed together, so the cause may be the network, the "
        "storage or the head. No node is repaired until they are back, or you have drained them."
    )


def not_your_code(job: str, case: Case) -> str:
    return (
        f"Your job {job} ran on {case.node}, which has had a fault: {faults(case)}.\n\n"
        "It was not your code. The node takes no job until it works again.\n"
        "Unless the job is back in the queue, submit it again.\n"
    )
