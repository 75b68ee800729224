"""Expected answers that are names, or any other words."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from rapidfuzz.distance import Levenshtein

from playground.runtime.runner import Scored
from playground.scoring.commitment import (
    MAX_MENTIONS,
    NEGATION,
    REFUSAL,
    TOO_MANY_MENTIONS,
    Mention,
    Reply,
    decide,
    in_brackets,
    is_subordinate,
)
from playground.scoring.words import ARTICLES, Word, keywords, scripts, words

MIN_PROSE_WORDS = 5
"""An expected answer with this many content words could rightly be paraphrased."""

_DESIGNATIONS = {
    word.key
    for word in words(
        """mr mrs ms miss dr sir dame lord lady prof professor captain president king queen mayor general
        saint st lake mount mt river sea ocean island city town state county pier street road empire
        kingdom republic inc ltd llc co corp corporation company plc gmbh sa ag"""
    )
}
"""Words that stand beside a name without making it another one."""
_COMPANY = re.compile(r",? (?:Inc|Ltd|LLC|Co|Corp|plc|GmbH|S\.?A|AG)\.?$")
_REGIONS = ("north", "south", "east", "west", "northern", "southern", "new")
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_NUMERALS = [
    (roman, str(number), ordinal, f"{number}{({1: 'st', 2: 'nd', 3: 'rd'}).get(number, 'th')}")
    for number, (roman, ordinal) in enumerate(
        zip(
            re.findall(r"\w+", "I II III IV V VI VII VIII IX X XI XII XIII XIV XV XVI"),
            f"{_ORDINALS} thirteenth fourteenth fifteenth sixteenth".split(),
            strict=True,
        ),
        1,
    )
]
"""The ways to write the number in a name, such as that of a king or a war."""
_CHANGES = (
    ("increases", "increased", "increasing", "rises", "goes up", "go up"),
    ("decreases", "decreased", "decreasing", "falls", "drops", "goes down", "go down"),
    ("stays the same", "remains the same", "unchanged", "remains constant", "stays constant", "no change"),
)
_PARTICLES = ("van", "von", "de", "da", "der", "del", "di", "du", "la", "le", "bin", "al")
_LATIN_ENDING = re.compile(r"(?<=\w{4})(?:um|on|us|ae|a|i)$")
_CODE = re.compile(r"[A-Z]+-?\d{3,}\w*|\S*/(?P<file>[\w-]+\.\w+)")
_RELATIVE = re.compile(
    r"['’]s (?:\w+ )?(father|mother|son|daughter|brother|sister|wife|husband|cousin|friend|rival|student"
    r"|assistant|deputy|boss|colleague|teacher|successor|predecessor|neighbou?r)\b"
)
_COMPOUND = re.compile(
    r"(?i)\b(?:water|salt|ammonia|glucose|acid|\w*(?:oxide|chloride|sulfate|carbonate|thane))\b"
)
_FORMULA = re.compile(r"\b(?:[A-Z][a-z]?[\d₂-₉]*){2,5}\b")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_NOT_YET = re.compile(
    r"(?i)\b(?:(?:will|to|should|would)(?: \w+)? be|(?:before|until|once) (?:it|they)(?: \w+)?) $"
)
_BESIDE = re.compile(
    r"(?i)\b(near|(?:north|south|east|west|outside|ahead) of|(?:next|close|similar|alternative) to"
    r"|(?:substitute|replacement) for|km from"
    r"|miles from|beats?"
    r"|behind|opposite|besides?|like|apart from)(?: the)? $"
)
_COMPARATIVE = re.compile(r"(?i)\b(\w+er(?<!rather)(?<!other)|more|less|worse)(?: \w+){0,2} than\b")
_COPULA = re.compile(
    r"(?i)(?:\b(?:is|was|are|were|be)|it['’]s|:)(?: (?:the|an?|actually|really|probably))*[\s*\"']*$"
)


def is_letter(word: Word, reply: Reply) -> bool:
    """Whether one letter is meant as a letter, and not as the article or the pronoun."""
    before, after = reply.text[: word.start][-20:], reply.text[word.end : word.end + 20]
    if re.match(r"['’]\w|-\w", after) or re.search(r"\w['’-]$|[°\d] ?$", before):
        return False
    if word.written.islower():
        return (
            len(reply.words) == 1
            or after.startswith(")")
            or bool(re.search(r"(?i)(?:option|is|:) $", before) and not re.match(r" \w", after))
        )
    follows = re.match(r" (?!(?:is|was|and|or|because|since|as|seems|looks|fits|but)\b)\w", after)
    sentence_start = not reply.text[reply.sentence(word.start).start : word.start].strip("*\"' ")
    return not (follows and (word.written == "I" or (word.written == "A" and sentence_start)))


def occurrences(wanted: list[Word], reply: Reply) -> Iterator[list[Word]]:
    """Yields each place where the reply has these words in a row, ignoring articles."""
    if len(wanted) > 1 and wanted[0].key in ARTICLES:
        wanted = wanted[1:]
    keys = [word.key for word in wanted]
    said = reply.words
    if len(keys) > 1:
        keys = [key for key in keys[:-1] if key not in ARTICLES] + keys[-1:]
        said = [word for word in said if word.key not in ARTICLES or word.key == keys[-1]]
    for index, word in enumerate(said if keys else ()):
        if word.key != keys[0] or [one.key for one in said[index : index + len(keys)]] != keys:
            continue
        last, written = said[index + len(keys) - 1], wanted[-1].written
        if len(keys) == 1 and written.isascii() and written.isalpha():
            if len(written) == 1 and not is_letter(last, reply):
                continue
            if 1 < len(written) < 4 and written.isupper() and last.written.islower() and len(said) > 3:
                continue  # "US" is not "us".
        yield said[index : index + len(keys)]


def spellings(expected: str, reply: Reply) -> list[list[Word]]:
    """Returns the expected words, and shorter forms: "A" for "Vitamin A" if the task says vitamin."""
    short = words(_COMPANY.sub("", re.sub(r"\s+\([^()]*\)", "", expected))) or words(expected)
    core = list(short)
    for end in (0, -1):
        while len(core) > 1 and (
            core[end].key in reply.task_words
            or (end == 0 and core[0].is_function_word and core[0].written.islower())
        ):
            core.pop(end)
    negated = any(word.key in ("no", "not") and word not in core for word in short)
    if negated or (core and core[0].key in reply.task_words and len(core[0].key) > 1):
        core = short
    keys = [word.key for word in short if not word.is_function_word]
    changes = (
        forms
        for forms in _CHANGES
        if keys == [one.key for one in words(forms[0]) if not one.is_function_word]
    )
    return [words(expected), short, core, *map(words, [*_numbered_spellings(expected), *next(changes, ())])]


def _numbered_spellings(expected: str) -> list[str]:
    """Other ways to write a numbered name: "World War 1" and "First World War" for "World War I"."""
    parts = [word.written for word in words(expected) if word.key != "the"]
    for forms in _NUMERALS if len(parts) > 1 else ():
        if parts[-1] in forms[:2] or parts[-1].lower() in forms[2:]:
            name = " ".join(parts[:-1])
        elif parts[0].lower() == forms[2] and len(parts) > 2:
            name = " ".join(parts[1:])
        else:
            continue
        return [f"{name} {form}" for form in reversed(forms)] + [f"{forms[2]} {name}"] * (len(parts) > 2)
    return []


def find_mentions(expected: str, reply: Reply) -> list[Mention]:
    """The mentions of the expected words, each checked for being part of a longer name."""
    found: list[Mention] = []
    for wanted in spellings(expected, reply):
        for run in islice(occurrences(wanted, reply), MAX_MENTIONS + 1):
            if not any(one.start <= run[0].start < one.end for one in found):
                found.append(_check_longer_name(run, reply, expected[:1].isupper()))
    return found


def _check_longer_name(run: list[Word], reply: Reply, proper: bool) -> Mention:
    """Returns the mention of these words, marked wrong or unclear if they are part of a longer name."""
    text, mention = reply.text, Mention(run[0].start, run[-1].end, True)
    before = re.search(r"([^\W\d_\u3040-\u9fff]+)[ -]$", text[max(0, mention.start - 40) : mention.start])
    after = re.match(r"[ -]?([^\W_\u3040-\u9fff]+)", text[mention.end : mention.end + 40])
    for neighbour, word in ((one, word) for one in (before, after) if one for word in words(one[1])[:1]):
        harmless = (
            word.is_function_word
            or word.key in _DESIGNATIONS
            or word.key in reply.task_words
            or word.written.endswith("ly")
        )
        joined = neighbour is after and neighbour.start(1) == 0 and run[-1].written.isascii()
        named = word.written[0].isupper() or (proper and run[0].written.islower())
        if neighbour is before and word.key in _REGIONS and named:
            return replace(mention, start=mention.start - len(neighbour[0]), matches=False)
        if joined:  # 221 in 221B
            return replace(mention, end=mention.end + neighbour.end(), matches=False)
        if not harmless and word.written[0].isupper() and run[0].written[0].isupper():
            start, end = (
                mention.start - len(neighbour[0]) * (neighbour is before),
                mention.end + neighbour.end() * (neighbour is after),
            )
            return Mention(start, end, None, "that may be another name than the expected one")
    return mention


def judge(expected: str, reply: Reply) -> Scored:
    if not words(expected):
        return Scored(expected in reply.text)
    if _EMAIL_ADDRESS.fullmatch(expected):
        found = _EMAIL_ADDRESS.finditer(reply.text)
        return decide(
            reply, [Mention(*one.span(), one[0].lower() == expected.lower()) for one in found], "address"
        )
    if re.match(r"(?i)not ", expected):
        reply = Reply(re.sub(r"n['’]t\b", " not", reply.text), reply.task)
        if not NEGATION.search(reply.text):
            return Scored(False, "It does not give the expected answer.")
    mentions = find_mentions(expected, reply)
    if not mentions and (code := _CODE.fullmatch(expected)):
        part = code["file"] or re.sub(r"^\D+", "", expected)
        if part not in reply.text:
            return Scored(False, "It does not give the expected answer.")
    mentions = mentions or list(_inflected(expected, reply)) or list(_resembling(expected, reply))
    if not mentions:
        if _name_and_formula(expected, reply.text) or _name_and_formula(reply.text, expected):
            return Scored(None, "One of it and the expected answer may be the formula of the other.")
        if (own := scripts(expected)) and (used := scripts(reply.text)) and not own & used:
            return Scored(None, "It is written in another script than the expected answer.")
        wanted = {word.key for word in words(expected) if not word.is_function_word} - reply.task_words
        shared = wanted & {word.key for word in reply.words}
        figures = {key for key in wanted if key[0].isdigit()}
        described = expected[1:].islower() and 2 * len(shared) > len(wanted)
        if (
            shared
            and figures <= shared
            and (described or len(wanted) >= MIN_PROSE_WORDS)
            and not REFUSAL.search(reply.text)
        ):
            return Scored(None, "It has some of the expected words, and may say the same in others.")
        return Scored(False, "It does not give the expected answer.")
    if len(mentions) > MAX_MENTIONS:
        return Scored(None, TOO_MANY_MENTIONS)
    options = _other_names_in_question(expected, reply)
    if (
        options
        and not reply.answer_span
        and any(_compares_otherwise(mention, reply) for mention in mentions[-1:])
    ):
        return Scored(None, "It compares the two in other terms than the question's.")
    rivals = list(_rivals(expected, mentions, options, reply))
    return decide(reply, [*(_in_context(one, bool(rivals), reply) for one in mentions), *rivals], "answer")


def _name_and_formula(name: str, formula: str) -> bool:
    return bool(
        _COMPOUND.search(name)
        and _FORMULA.search(formula)
        and not _COMPOUND.search(formula)
        and not _FORMULA.search(name)
    )


def _capitalised_runs(found: list[Word], text: str) -> list[list[Word]]:
    """The runs of capitalised words."""
    runs: list[list[Word]] = []
    for word in found:
        if word.written[0].isupper() and not (word.is_function_word and word.written != "A"):
            if (
                runs
                and re.fullmatch(
                    r"\.? |-|['’]s | (?:of|the|de|van|von|da) ", text[runs[-1][-1].end : word.start]
                )
                and (text[runs[-1][-1].end] != "." or len(runs[-1][-1].written) < 3)
            ):
                runs[-1].append(word)
            else:
                runs.append([word])
    return runs


def _inflected(expected: str, reply: Reply) -> Iterator[Mention]:
    """Finds a Latin or Greek noun in its other number: "nuclei" for "nucleus"."""
    stem = _LATIN_ENDING.sub("", expected)
    for word in reply.words if stem != expected and expected.islower() else ():
        endings = {expected.removeprefix(stem), word.written.lower().removeprefix(stem)}
        if endings in ({"um", "a"}, {"on", "a"}, {"us", "i"}, {"a", "ae"}):
            yield Mention(word.start, word.end, True)


def _resembling(expected: str, reply: Reply) -> Iterator[Mention]:
    """Finds names that may be the expected one: a part, a longer form, its initials or another spelling."""
    wanted = [
        word
        for word in spellings(expected, reply)[1]
        if not word.is_function_word or word.written.isupper() or word.key == "not"
    ]
    keys = [word.key for word in wanted]
    person = (
        1 < len(keys) < 5
        and all(word.written[0].isupper() or word.key in _PARTICLES for word in wanted)
        and not {*keys} & {*_DESIGNATIONS, *_REGIONS}
    )
    asks_who = bool(re.search(r"(?i)\bwhom?\b", reply.question))
    content = [word for word in reply.words if not word.is_function_word or word.written.isupper()]
    for run in _capitalised_runs(reply.words, reply.text) or [content] * (0 < len(content) < 6):
        said = [word.key for word in run if word.key not in _DESIGNATIONS or word.key in keys]
        if not said or not keys or ({*said} <= reply.task_words and len(reply.words) > len(run) + 1):
            continue
        start, end = run[0].start, run[-1].end
        nested = {*said} < {*keys} or {*keys} < {*said}
        same_ends = len(said) > 1 and nested and (said[0], said[-1]) == (keys[0], keys[-1])
        initial = (
            len(said) == len(keys) > 1
            and said[-1] == keys[-1]
            and all(
                a[0] == b[0] and (a == b or 1 in (len(a), len(b))) for a, b in zip(said, keys, strict=True)
            )
        )
        generic = {*keys} - {*said} <= _DESIGNATIONS and {*said} < {*keys} and not {*said} <= _DESIGNATIONS
        if person and same_ends and len(said) > 2 and (len(keys) > 2 or len(said[1]) > 1):
            yield Mention(start, end, None, "other middle names may make that another person")
        elif (
            "".join(said) == "".join(keys)
            or generic
            or (person and (same_ends or initial or (asks_who and said == keys[-len(said) :])))
        ):
            yield Mention(start, end, True)
        elif initial:
            yield Mention(start, end, None, "that may be short for the expected answer")
        elif nested and not re.match(r" [A-Z\d]", reply.text[end : end + 2]):
            yield Mention(start, end, None, "that has only some of the expected words")
        elif any(
            len(short) == 1 < len(long)
            and short[0].startswith(initials := "".join(key[0] for key in long))
            and len(short[0]) <= len(initials) + 1
            for short, long in ((said, keys), (keys, [word.key for word in run]))
        ):
            yield Mention(start, end, None, "one of that and the expected answer may be short for the other")
        elif len(said) == len(keys) and all(
            a == b or (min(len(a), len(b)) > 4 and Levenshtein.distance(a, b) == 1 and a.isalpha())
            for a, b in zip(said, keys, strict=True)
        ):
            yield Mention(start, end, None, "that is spelled differently from the expected answer")


def _other_names_in_question(expected: str, reply: Reply) -> set[str]:
    """The words of the other names in a question such as "Which is larger, Arden or Brill?"."""
    own = {word.key for word in words(expected)}
    if not own <= reply.task_words:
        return set()
    pairs = re.finditer(
        r"((?:[A-Z][\w'’.]*,? ){1,9})(?:or|and) (?:the )?((?:[A-Z][\w'’.]* ?){1,5})|(\w+) or (?:an? "
        r"|the )?(\w+)",
        reply.task[-2000:],
    )
    named = ({word.key for word in words(pair[0]) if not word.is_function_word} for pair in pairs)
    return set().union(*(keys - own for keys in named if keys & own))


def _rivals(expected: str, mentions: list[Mention], options: set[str], reply: Reply) -> Iterator[Mention]:
    """Yields other words that the reply may be giving as its answer."""
    text, first = reply.text, mentions[0]
    runs = _capitalised_runs(reply.words, text)
    taken = {word for run in runs for word in run}
    runs += [[word] for word in reply.words if word not in taken and not word.is_function_word]
    covered = set().union(*(reply.overlap(mention) for mention in mentions))
    leads = any(_in_answer_position(mention, reply) for mention in mentions)
    for run in runs:
        rival = Mention(run[0].start, run[-1].end, False)
        if any(one.start < rival.end and rival.start < one.end for one in mentions):
            continue
        alike = (
            run[0].written[0].isupper() == text[first.start].isupper() or rival.start == 0 or first.start == 0
        )
        gaps = [text[min(one.end, rival.end) : max(one.start, rival.start)][:40] for one in mentions]
        keys = {word.key for word in run}
        if not keys & options and _labels(rival, first, reply):
            continue
        preferred = (
            run[0] in taken and covered < reply.question_keywords and _answers_first(rival, first, reply)
        )
        if (
            keys & options
            or (preferred and not keys <= reply.task_words)
            or any(
                re.fullmatch(r"(?i)[*\"']*,? or (?:(?:maybe|perhaps|possibly|in|an?|the) )*[*\"']*", gap)
                for gap in gaps
            )
        ):
            yield rival
        elif keys <= reply.task_words or not alike or run[0].written.endswith("ly"):
            continue
        elif any(re.fullmatch(r",? and |/|(?:, \w+)+,? (?:and|or) ", gap) for gap in gaps) and not re.match(
            r" [a-z]", text[rival.end :]
        ):
            yield rival
        elif run[0] in taken and (_in_answer_position(rival, reply) or rival.start in reply.answer_span):
            if any(gap.strip(", ") in ("", "(", "in", "of") for gap in gaps) or (
                rival.start in reply.answer_span
                and any(one.start in reply.answer_span for one in mentions)
                and leads
            ):
                continue  # "Paris, France" is one place.
            if _is_only_located(rival, first, reply):
                continue
            overlap = reply.overlap(rival)
            revised = re.search(
                r"(?i)\b(?:actually|wait|no|sorry|correction|instead|but|answer|so|therefore)\b",
                text[first.end : rival.start],
            )
            if (
                overlap > covered
                or revised
                or (overlap == covered and not (leads and rival.start > first.start))
            ):
                yield rival


def _labels(rival: Mention, first: Mention, reply: Reply) -> bool:
    """Whether the rival only heads the mention, as "Result" does in "Agent: Result: Refunded"."""
    gap = reply.text[rival.end : first.start]
    alone = not re.search(r"\w", reply.text[first.end : reply.sentence(first.start).stop])
    return alone and len(gap) < 100 and bool(re.fullmatch(r"(?:[*\]]*:[ *\[]*\w[\w ]*)*[*\]]*:[ *\"']*", gap))


def _is_only_located(rival: Mention, first: Mention, reply: Reply) -> bool:
    """Whether a place or time is asked for, and the rival is who was there: "Ann was born in Oslo"."""
    asks = re.search(r"(?i)(?:^|[,.?] )(?:where|when|(?:in|at|on|from) (?:which|what))\b", reply.question)
    link = reply.text[rival.end : first.start]
    return bool(
        asks and re.fullmatch(r"[*\"']* (?:is|was|are|were) [a-z]+ (?:in|at|on) (?:the )?[*\"']*", link)
    )


def _answers_first(rival: Mention, first: Mention, reply: Reply) -> bool:
    """Whether the reply opens with another name, as the subject of the whole question."""
    opens = not re.search(r"\w", reply.text[: rival.start]) and first.start not in reply.sentence(rival.start)
    return (
        opens
        and len(reply.question_keywords) > 1
        and reply.question_keywords <= reply.overlap(rival) | keywords(reply.quote(rival))
    )


def _in_answer_position(mention: Mention, reply: Reply) -> bool:
    before, after = reply.clause(mention)
    alone = not re.search(r"\w", re.sub(r"(?i)\b(?:the|in|no|wait|actually)\b", "", before))
    subject = re.match(r"[*\"']* (?:is|was|are|were)\b", after) and reply.overlap(mention)
    opens = not re.search(
        r"\w",
        re.sub(
            r"(?i)\b(?:the|in|no|wait|actually|sorry)\b",
            "",
            reply.text[reply.sentence(mention.start).start : mention.start],
        ),
    )
    return bool(_COPULA.search(before) or (alone and (subject or (opens and not re.search(r"\w", after)))))


def _compares_otherwise(mention: Mention, reply: Reply) -> bool:
    """Whether the reply compares in other terms than the question: "younger" when asked which is older."""
    compared = _COMPARATIVE.search(" ".join(reply.clause(mention)))
    return compared is not None and compared[1].lower()[:3] not in reply.question.lower()


def _other_clause_answers(mention: Mention, reply: Reply) -> bool:
    """Whether another clause answers the question, as in "The car is red and the bike is blue"."""
    task_keywords, own = keywords(reply.task[-2000:]), reply.overlap(mention)
    if mention.start in reply.answer_span or not keywords(" ".join(reply.clause(mention))) - task_keywords:
        return False
    for clause in reply.other_clauses(mention):
        asked = keywords(clause) & reply.question_keywords
        has_subject = re.match(
            r"(?:(?:and|but|while|whereas) )?(?:[Tt]he \w+ \w|(?!It\b)[A-Z]\w* \w)", clause
        )
        if has_subject and asked - own and len(asked) >= len(own) and keywords(clause) - task_keywords:
            return not re.match(
                r"(?i)\W*(?:(?:and|so|but) )?(?:it|that|this|which|he|she|they|who)\b",
                reply.clause(mention)[0],
            )
    return False


def _in_context(mention: Mention, has_rivals: bool, reply: Reply) -> Mention:
    """Adds a doubt to a mention if its sentence only uses it to speak of something else."""
    before, after = reply.clause(mention)
    question = reply.question.lower()
    if not mention.matches:
        return mention
    if re.search(r"(?i)\bthan (?:the )?$", before):
        return replace(mention, matches=False)
    if (relative := _RELATIVE.match(after)) and relative[1] not in question:
        return replace(mention, matches=None, doubt=f"speaks of their {relative[1]}")
    past = re.match(r" was .*\buntil\b", after) or re.search(r"(?i)\bformer \w+ (?:is|was) $", before)
    if past and "former" not in question and re.search(r"\b(?:is|are)\b", question):
        return replace(mention, matches=None, doubt="as a thing of the past")
    done = reply.text[mention.start : mention.end].lower().endswith("ed")
    if done and _NOT_YET.search(before) and not re.search(r"\b(?:will|should|would|be)\b", question):
        return replace(mention, matches=None, doubt="as something that has not happened")
    if (beside := _BESIDE.search(before)) and beside[1].lower() not in question:
        return replace(mention, matches=None, doubt="only to place something else", fit=-1)
    if not has_rivals and _other_clause_answers(mention, reply):
        return replace(mention, matches=None, doubt="may say that of something else")
    if not has_rivals and (
        in_brackets(reply, mention)
        or (is_subordinate(reply, mention) and not reply.overlap(mention) and not _COPULA.search(before))
    ):
        return replace(mention, matches=None, doubt="only in passing")
    return mention
