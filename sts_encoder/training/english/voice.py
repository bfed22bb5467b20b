"""Edits of real sentences that open with a subject, a verb and an object."""

from dataclasses import dataclass

from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.english.ordering import DETERMINERS
from sts_encoder.training.english.wording import Words

OBJECT_FORMS = {"i": "me", "he": "him", "she": "her", "we": "us", "they": "them", "you": "you"}
SUBJECT_FORMS = {form: subject for subject, form in OBJECT_FORMS.items()}
MODALS = {"will", "can", "must", "should", "could", "would", "may"}
PASSIVE_AUXILIARIES = {"is": ["being"], "are": ["being"], "has": ["been"], "have": ["been"], "had": ["been"]}


@dataclass(frozen=True)
class Clause:
    subject: Words
    verb: Words
    passive_verb: Words
    object: Words
    rest: Words

    def active(self) -> Words:
        return [*_as(SUBJECT_FORMS, self.subject), *self.verb, *_as(OBJECT_FORMS, self.object), *self.rest]

    def passive(self) -> Words:
        agent = ["by", *_as(OBJECT_FORMS, self.subject)]
        return [*_as(SUBJECT_FORMS, self.object), *self.passive_verb, *agent, *self.rest]

    def reversed(self) -> "Clause":
        return Clause(self.object, self.verb, self.passive_verb, self.subject, self.rest)


def find_clause(words: Words, lexis: Lexis) -> Clause | None:
    start = _noun_phrase_end(words, 0, lexis)
    helped = start < len(words) and (words[start] in MODALS or words[start] in PASSIVE_AUXILIARIES)
    at = start + helped
    if not start or at >= len(words) or lexis.parts.get(words[at]) != "v":
        return None
    end, lemma = _noun_phrase_end(words, at + 1, lexis), lexis.lemma(words[at], "v")
    if end == at + 1 or lemma is None or (words[start] in ("is", "are") and not words[at].endswith("ing")):
        return None
    plural = words[end - 1].endswith("s")
    if helped:
        auxiliary = [words[start], *PASSIVE_AUXILIARIES.get(words[start], ["be"])]
    elif words[at] == lexis.inflect(lemma, "v", "ed"):
        auxiliary = ["were" if plural else "was"]
    else:
        auxiliary = ["are" if plural else "is"]
    passive_verb = [*auxiliary, lexis.inflect(lemma, "v", "en")]
    return Clause(words[:start], words[start : at + 1], passive_verb, words[at + 1 : end], words[end:])


def _noun_phrase_end(words: Words, start: int, lexis: Lexis) -> int:
    """Where the noun phrase at `start` ends, or `start` if none begins there."""
    end = at = start
    while at < len(words):
        word = words[at]
        at += 1
        if lexis.is_name(word) or lexis.parts.get(word) == "n":
            end = at
        elif at == start + 1 and word != "her" and (word in OBJECT_FORMS or word in SUBJECT_FORMS):
            return at
        elif word != "of" and (end == at - 1 > start or not _precedes_noun(word, lexis)):
            break
    return end


def _precedes_noun(word: str, lexis: Lexis) -> bool:
    return word in DETERMINERS or lexis.parts.get(word) == "a" or word.isdigit()


def _as(forms: dict[str, str], phrase: Words) -> Words:
    return [forms.get(phrase[0], phrase[0])] if len(phrase) == 1 else phrase
