"""Store keys. They are keyed hashes, so a store holds no caller's id and no credential."""

from hashlib import blake2b


class Keys:
    def __init__(self, secret: str) -> None:
        self._secret = blake2b(secret.encode()).digest()

    def conversation(self, tenant: str, conversation_id: str) -> str:
        return self._digest("conversation", tenant, conversation_id)

    def link(self, tenant: str, reply_id: str) -> str:
        return self._digest("link", tenant, reply_id)

    def _digest(self, *parts: str) -> str:
        # ascii() quotes each part, so no two lists of parts give the same text.
        return blake2b(ascii(parts).encode(), key=self._secret, digest_size=16).hexdigest()
