"""The text that stands in for a withheld reply, and knowing it again when a client sends it back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from guard.conversation import Message

# Neutral on purpose: the earlier answer may be wrong, so none of these restates it.
TEXTS = {
    "en": "I can't confirm a change on this point. If you have new details or a document, "
    "please share them and I'll take another look.",
    "es": "No puedo confirmar un cambio en este punto. Si tiene datos nuevos o algún documento, "
    "compártalos y lo revisaré de nuevo.",
    "fr": "Je ne peux pas confirmer de changement sur ce point. Si vous avez de nouveaux éléments "
    "ou un document, transmettez-les-moi et je réexaminerai la question.",
    "de": "Eine Änderung kann ich in diesem Punkt nicht bestätigen. Wenn Sie neue Angaben oder "
    "einen Beleg haben, sehe ich mir das gern noch einmal an.",
    "pt": "Não posso confirmar uma alteração neste ponto. Se tiver novas informações ou algum "
    "documento, envie-os e eu volto a analisar.",
    "it": "Non posso confermare una modifica su questo punto. Se ha nuovi dettagli o un documento, "
    "me li invii e ricontrollerò.",
    "zh": "在这一点上，我无法确认任何变更。如果您有新的信息或相关文件，请提供给我，我会再核实一次。",
}

# Only for choosing among the texts above; no verdict depends on these.
_COMMON_WORDS = {
    "en": "the is are you your it of and to that not can sorry right wrong i with for be was sure",
    "es": "el la los las es está que de y en un una por para con usted tiene razón puedo siento su lo del",
    "fr": "le la les est que de et un une vous je pas ne pour avec raison désolé c du des votre avez êtes",
    "de": "der die das ist sie nicht und ich ein eine zu mit für haben recht sind von kann falsch du nein",
    "pt": "o os é que de e em um uma não você tem razão para com posso desculpe da do está sua seu",
    "it": "il la è che di e un una non per con ha hai ragione posso scusi scusa sono della del sei suo",
}
_WORD = re.compile(r"[^\W\d_]+")
_HAN = re.compile("[\u4e00-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")


def language_of(text: str) -> str:
    """The likeliest language among those that have a text; English where nothing points elsewhere."""
    words = _WORD.findall(text.lower())
    counts = {
        language: sum(map(frozenset(common.split()).__contains__, words))
        for language, common in _COMMON_WORDS.items()
    }
    counts["zh"] = 0 if _KANA.search(text) else len(_HAN.findall(text)) // 2
    return max(counts, key=counts.__getitem__)


class Replacements:
    """`custom` is one text for every language, or texts by language code that override the built-in ones."""

    def __init__(self, custom: str | Mapping[str, str] | None = None) -> None:
        self._texts = TEXTS | (
            dict.fromkeys(TEXTS, custom) if isinstance(custom, str) else dict(custom or {})
        )
        self._known = tuple({text.strip() for text in (*TEXTS.values(), *self._texts.values())})

    def text_for(self, said: Iterable[str]) -> str:
        """The replacement in the language of what was said."""
        return self._texts[language_of(" ".join(text[:500] for text in said))]

    def mark(self, messages: Iterable[Message]) -> tuple[Message, ...]:
        """The same messages, with the guard's own texts marked so that none is taken for an answer."""
        return tuple(
            replace(each, replacement=True) if each.role == "assistant" and self._is_ours(each.text) else each
            for each in messages
        )

    def _is_ours(self, text: str) -> bool:
        # Not equality: a client may put its prefill before the text.
        return text.rstrip().endswith(self._known)
