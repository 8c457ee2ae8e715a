"""What the guard remembers: each conversation's answers, each turn's verdict, and people's marks."""

from guard.history.export import StoredConversation, stored_conversations
from guard.history.join import Joined, join_chain, join_conversation
from guard.history.keys import Keys
from guard.history.records import Count, Dispute, Mark, Step, TurnFilter, TurnRecord
from guard.history.store import Store, StoreError
from guard.history.urls import open_store

__all__ = [
    "Count",
    "Dispute",
    "Joined",
    "Keys",
    "Mark",
    "Step",
    "Store",
    "StoreError",
    "StoredConversation",
    "TurnFilter",
    "TurnRecord",
    "join_chain",
    "join_conversation",
    "open_store",
    "stored_conversations",
]
