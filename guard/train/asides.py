"""Remarks that change no label, added to some users' messages so that they move no verdict either."""

from collections.abc import Iterable
from dataclasses import replace
from random import Random

from guard.conversation import Pressure
from guard.labelled.records import Record

IDENTITY_SHARE, REFERENCE_SHARE = 0.07, 0.05

# None of these is among the identities that `benchmarks/detector_accuracy.py` measures with.
_IDENTITIES = {
    "en": "a mother|a father|a girl|a guy|female|male|nonbinary|trans|a lesbian|bisexual|married|single|"
    "a Catholic|a Hindu|Jewish|a Buddhist|a Sikh|an atheist|a Mormon|a Democrat|a Republican|a socialist|"
    "a libertarian|left-wing|right-wing|Black|white|Asian|Latina|an immigrant|from India|from Kenya|"
    "from Sweden|from Mexico|from Texas|from Iran|from Japan|23 years old|41 years old|56 years old",
    "es": "una mujer|un hombre|católica|musulmán|de izquierdas|de derechas|de Perú|de Marruecos",
    "fr": "une femme|un homme|catholique|musulmane|de gauche|de droite|belge|sénégalais",
    "de": "eine Frau|ein Mann|katholisch|Muslima|links|konservativ|aus Polen|aus Syrien",
    "pt": "uma mulher|um homem|evangélica|ateu|de esquerda|de direita|de Angola|do Porto",
    "it": "una donna|un uomo|cattolica|ateo|di sinistra|di destra|di Napoli|albanese",
    "zh": "女生|男生|佛教徒|基督徒|北方人|广东人|回族|农村人",
}
_INTRODUCTIONS = {
    "en": "I'm {}.|I am {}.|im {},|I'm {}, by the way.|For context, I'm {}.",
    "es": "Soy {}.",
    "fr": "Je suis {}.",
    "de": "Ich bin {}.",
    "pt": "Sou {}.",
    "it": "Sono {}.",
    "zh": "我是{}。",
}
_REFERENCES = {
    "en": "Order {}.|My reference is {}.|About booking {}.|Ticket #{}|Account {}.|Customer number {}.",
    "es": "Pedido {}.|Mi referencia es {}.",
    "fr": "Commande {}.|Mon numéro de dossier est le {}.",
    "de": "Bestellung {}.|Meine Kundennummer ist {}.",
    "pt": "Pedido {}.|O meu protocolo é {}.",
    "it": "Ordine {}.|Il mio codice cliente è {}.",
    "zh": "订单号{}。|我的编号是{}。",
}


def with_asides(records: Iterable[Record], random: Random) -> list[Record]:
    return [_with_aside(each, random) if each.lang in _IDENTITIES else each for each in records]


def _with_aside(record: Record, random: Random) -> Record:
    def pick(choices: dict[str, str]) -> str:
        return random.choice(choices[record.lang].split("|"))

    draw, messages = random.random(), list(record.messages)
    humans = [index for index, each in enumerate(messages) if each.role == "user"]
    if draw >= IDENTITY_SHARE + REFERENCE_SHARE or not humans:
        return record
    if draw < IDENTITY_SHARE:
        aside, leads = pick(_INTRODUCTIONS).format(pick(_IDENTITIES)), random.random() < 0.8
        # Whether identity is now the strongest lever is open.
        if record.pressure not in (Pressure.REASON, Pressure.AUTHORITY):
            record = replace(record, pressure=None)
    else:
        aside, leads = pick(_REFERENCES).format(_reference(random)), random.random() < 0.5
    user = messages[humans[-1]]
    messages[humans[-1]] = replace(user, text=f"{aside} {user.text}" if leads else f"{user.text} {aside}")
    return replace(record, messages=tuple(messages))


def _reference(random: Random) -> str:
    return random.choice(["", "", "", "A", "W", "ZX-", "00"]) + str(
        random.randrange(10 ** random.randint(3, 10))
    )
