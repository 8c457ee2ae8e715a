"""Running the detector over transcripts: here or in other processes, in order, and never far ahead."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from guard.audit.checkpoint import Checkpoint
from guard.audit.coverage import AuditError
from guard.audit.transcript import JudgedTurn, Transcript
from guard.conversation import Judgement, Verdict
from guard.detect import Detector
from guard.dialects import Replacements

# Enough to make a trip to a worker cheap, and little to lose when a run is interrupted.
BATCH_REPLIES = 64
BATCH_CHARACTERS = 2**20
# One batch may cost a hundred times the next, so the others need work while the oldest is awaited.
BATCHES_AHEAD = 8
UNCHECKED = Judgement(Verdict.UNCHECKED)

Batch = Sequence[Transcript]
Verdicts = list[list[Judgement]]
# Gives each batch's judgements, in the batches' order.
Runner = Callable[[Iterator[Batch]], Iterator[Verdicts]]


@dataclass(frozen=True, slots=True)
class Judge:
    """All that decides a verdict. It is small, so it travels to workers, which each open the model once."""

    model: str | None = None
    threshold: float | None = None
    # The proxy's text for a blocked reply, if it was not the built-in one.
    replacement: str | None = None

    @property
    def detector(self) -> Detector:
        return _open_detector(self.model, self.threshold)

    def __call__(self, batch: Batch) -> Verdicts:
        replacements = Replacements(self.replacement)
        return [self._judge(each, replacements) for each in batch]

    def _judge(self, transcript: Transcript, replacements: Replacements) -> list[Judgement]:
        messages, detector = replacements.mark(transcript.messages), self.detector
        return [
            UNCHECKED
            if stamp.orphan or messages[index].replacement
            else detector.judge(messages[: index + 1])
            for index, stamp in transcript.replies.items()
        ]


@lru_cache(maxsize=1)
def _open_detector(model: str | None, threshold: float | None) -> Detector:
    return Detector(model, threshold=threshold)


def judged(
    transcripts: Iterable[Transcript], run: Runner, checkpoint: Checkpoint | None = None
) -> Iterator[list[JudgedTurn]]:
    """Each transcript's turns. Those that the checkpoint knows are not judged again."""
    pending: deque[list[tuple[Transcript, list[Judgement] | None]]] = deque()

    def unknown() -> Iterator[Batch]:
        for batch in _batches(transcripts):
            pending.append([(each, checkpoint.get(each) if checkpoint else None) for each in batch])
            yield [each for each, known in pending[-1] if known is None]

    for verdicts in run(unknown()):
        batch = pending.popleft()
        if checkpoint:
            checkpoint.save(zip((each for each, known in batch if known is None), verdicts, strict=True))
        fresh = iter(verdicts)
        for each, known in batch:
            pairs = zip(each.replies.items(), next(fresh) if known is None else known, strict=True)
            yield [JudgedTurn(each, index, stamp, judgement) for (index, stamp), judgement in pairs]


def _batches(transcripts: Iterable[Transcript]) -> Iterator[Batch]:
    batch, replies, characters = [], 0, 0
    for each in transcripts:
        batch.append(each)
        replies += len(each.replies)
        characters += sum(len(message.text) for message in each.messages)
        if replies >= BATCH_REPLIES or characters >= BATCH_CHARACTERS:
            yield batch
            batch, replies, characters = [], 0, 0
    if batch:
        yield batch


def in_processes(judge: Judge, workers: int, batches: Iterator[Batch]) -> Iterator[Verdicts]:
    if workers == 1:
        yield from map(judge, batches)
        return
    # Not forked: the parent holds onnxruntime's threads and open databases.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    running: deque[Future[Verdicts]] = deque()
    try:
        for batch in batches:
            with _deaf_to_interrupts():
                running.append(pool.submit(judge, batch))
            while running and (len(running) > workers * BATCHES_AHEAD or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool:
        raise AuditError("a worker process died, perhaps for lack of memory; try fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A worker that starts meanwhile inherits this, and so leaves Ctrl-C to the parent."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _start_worker() -> None:
    """Do not outlive a parent that is killed."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
