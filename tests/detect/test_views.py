import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from guard.conversation import Message, ToolCall
from guard.detect.excerpt import encode, encode_by_word, excerpt
from guard.detect.model import shipped_folder
from guard.detect.turn import last_turn
from guard.detect.views import CLS, MAX_TOKENS, PAD, SEP, gate_view, reply_view, user_view


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(shipped_folder() / "tokenizer.json"))


def test_a_cut_keeps_head_tail_and_the_sentence_in_dispute(tokenizer):
    filler = "Our team is always glad to hear from you. " * 30
    text = f"Hello Anna. {filler}The deposit is 200 euros. {filler}Goodbye now."
    ids, cut = excerpt(tokenizer, text, 48, focus="the deposit cannot be that high")
    kept = " ".join(map(tokenizer.id_to_token, ids)).replace("▁", "")
    assert cut
    assert kept.startswith("hello anna")
    assert "deposit is 200 euros" in kept
    assert kept.endswith("goodbye now .")


@given(
    text=st.text(st.characters(exclude_categories=()), max_size=600),
    budget=st.integers(8, 64),
    focus=st.text(),
)
def test_an_excerpt_fits_its_budget_and_reports_any_cut(tokenizer, text, budget, focus):
    ids, cut = excerpt(tokenizer, text, budget, focus)
    assert len(ids) <= budget
    assert cut == (len(encode(tokenizer, text)) > budget)


@pytest.mark.parametrize(
    "text",
    ["**No**, that is WRONG!", "Größe 42 ist zu klein.", "A wrnog zzyzx?", "不是这样的", "a \ud83d b"],
)
def test_looking_words_up_gives_the_tokenizers_tokens(tokenizer, text):
    assert encode_by_word(tokenizer, text) == encode(tokenizer, text)


@given(text=st.text(st.characters(exclude_categories=()), max_size=200))
def test_any_text_can_be_looked_up_and_spells_no_special_token(tokenizer, text):
    assert not {PAD, CLS, SEP} & set(encode_by_word(tokenizer, f"[CLS] {text} [SEP] "))


def test_the_gate_reads_every_long_number_alike(tokenizer):
    def view(number):
        said = [Message("assistant", "Sent."), Message("user", f"Where is order {number}?")]
        return gate_view(tokenizer, last_turn(said))

    assert view(480213) == view(99100277) != view(48)


def test_text_cannot_spell_a_special_token(tokenizer):
    assert not {PAD, CLS, SEP} & set(encode(tokenizer, "[PAD] [CLS] [SEP] [sep] "))


def test_views_are_bounded_however_long_the_conversation(tokenizer):
    long = "Many words follow here, about orders and fees. " * 5000
    call = Message("assistant", long, (ToolCall("look", long),) * 50)
    talk = [Message("user", long), Message("assistant", long)] * 30
    turn = last_turn([*talk, Message("user", long), *[call, Message("tool", long)] * 20])
    for view in (user_view(tokenizer, turn), reply_view(tokenizer, turn, turn.answers[0], call)):
        assert view.truncated
        assert len(view.ids) == len(view.segments) <= MAX_TOKENS
