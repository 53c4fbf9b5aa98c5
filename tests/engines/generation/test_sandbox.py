import time

import pytest

from engines.errors import LaminaError
from engines.generation.template import ChatTemplate
from engines.protocol import Message

BIG = "{% set big = 'a' * 500000 %}"


def repeating(start, step):
    loop = "{% set ns = namespace(x=START) %}{% for i in range(100) %}{% set ns.x = STEP %}{% endfor %}{{ ns.x }}"
    return loop.replace("START", start).replace("STEP", step)


RUNAWAYS = {
    "does not finish": [
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        BIG + "{% for a in big %}{% for b in big %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    ],
    "calls itself": [
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        "{{" + "(" * 5000 + "1" + ")" * 5000 + "}}",
    ],
    "huge number": ["{{ 9 ** (9 ** 99) }}", repeating("3", "ns.x * ns.x")],
    "far longer": [
        "{{ 'a' * 10 ** 11 }}",
        "{{ 10 ** 11 * [0] }}",
        *(repeating("'a'", step) for step in ("ns.x + ns.x", "ns.x ~ ns.x", "[ns.x, ns.x]", "dict(a=ns.x, b=ns.x)")),
        "{% macro f() %}{{ f(varargs, varargs) }}{% endmacro %}{{ f() }}",
        BIG + "{% for i in range(99999) %}{{ big }}{% endfor %}",
        BIG + "{% set all %}{% for i in range(99999) %}{{ big }}{% endfor %}{% endset %}",
        *(
            BIG + f"{{{{ big{call} }}}}"
            for call in (".replace('a', big)", "|replace('', big)", ".join(big)", "|join(big)")
        ),
        *(f"{{{{ 'a'{call}(10 ** 11) }}}}" for call in (".ljust", "|center", "|indent")),
        "{{ '%99999999999d' % 1 }}",
        "{{ '{:>{}}'.format(1, 10 ** 11) }}",
        "{{ messages|tojson(indent=10 ** 11) }}",
    ],
    "too much memory": [BIG + "{{ big|map('center', 900000)|list }}"],
    "longer than 200,000": ["a" * 200_001],
    "'lipsum' is undefined": ["{{ lipsum(10 ** 9) }}"],
}


@pytest.mark.parametrize(("words", "template"), [(w, t) for w in RUNAWAYS for t in RUNAWAYS[w]], ids=lambda t: t[-40:])
def test_a_runaway_template_is_stopped_quickly(words, template):
    start = time.thread_time()
    with pytest.raises(LaminaError, match=words):
        ChatTemplate(template, {}).render([Message("user", "Hello")])
    assert time.thread_time() - start < 3


def test_a_long_chat_is_within_the_limits():
    template = (
        "{% set ns = namespace(out='') %}{% for turn in messages %}"
        "{% for earlier in messages[:loop.index0] %}{% endfor %}"
        "{% set ns.out = ns.out ~ '<%s>' % turn.role + turn.content.replace('\n', ' ')|trim %}"
        "{% endfor %}{{ ns.out }}"
    )
    chat = [Message(role, "word\n" * 1000) for role in ("user", "assistant") * 300]
    expected = "".join(f"<{turn.role}>{' '.join(turn.content.split())}" for turn in chat)
    assert ChatTemplate(template, {}).render(chat) == expected
