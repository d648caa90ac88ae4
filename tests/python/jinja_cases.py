"""Templates and chats on which the Jinja engine must agree with Python's jinja2."""

VARIABLES = {
    "s": "  Héllo, wörld 🦦 \n",
    "n": None,
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [1.0, True, None, "x\"\\\n\x01é🦦'"], "items": {}, "C": -2.5e-7},
    "ps": [{"k": "b", "v": 2}, {"k": "A", "v": 1}, {"k": "c"}],
}

# Expressions are separated by ;; or a line end.
EXPRESSIONS = r"""
1 + 2 * 3 ;; 7 // 2 ;; -7 // 2 ;; -7 % 3 ;; 7 % -3 ;; 7 / 2 ;; 4 / 2 ;; 2 ** 10 ;; 2 ** -1
-2 ** 2 ;; 2 ** 3 ** 2 ;; 7.5 // 2 ;; -7.5 % 2 ;; true + true ;; 1_000 ;; 1 ~ 2 * 3
-xs[0] | abs ;; 1.0 ;; 1e15 ;; 1e16 ;; 0.0001 ;; 0.00001 ;; 0.1 + 0.2 ;; -0.0 ;; 1.5e300
123456789.125 ;; 1 < 2 < 3 ;; 1 < 3 < 2 ;; 1 == 1.0 == true ;; 'a' < 'B' ;; [1, 2] < [1, 3]
(1,) == [1] ;; 2 >= 2 ;; 0 or 'a' ;; 1 and [] ;; not 1 == 2 ;; 'a' if n else 'b' ;; 'a' if n
1 if 0 else 2 if 0 else 3 ;; 'ö' in s ;; 4 not in xs ;; 'a' in d ;; 'a' in u ;; not 1 in xs
{'a': 1, 'b': 2} == {'b': 2, 'a': 1} ;; n ;; u ;; xs ;; d ;; () ;; (1,) ;; 1, 2 ;; [u]
{1: {2: 3}} ;; ["'", '"', '\u200b\xa0\x7f'] ;; 'a' "b" ;; '\x41\u00e9\101\q\\\'' ;; 'ab' * 2
2 * [1] ;; xs + [4] ;; 'a' ~ n ~ u ~ 1.0 ;; '}}' ;; xs[-1] ;; xs[5] ;; xs.0 ;; [[1, 2]].0.1
s[3] ;; s[-3] ;; d.a[0] ;; d['items'] ;; d.z ;; n.a ;; n[0] ;; xs[1:] ;; xs[:-1] ;; xs[::-1]
xs[-9:9] ;; xs[2:0:-1] ;; s[3:9] ;; s[::-2] ;; s[9:3] ;; xs[n:2] ;; s.strip() ;; s.lstrip(' H')
s.rstrip() ;; '\u3000a\x1c\xa0'.strip() ;; 'éaé'.strip('é') ;; s | trim ;; s.split()
s.split(',') ;; s.split(none, 1) ;; 'a,b,,'.split(',', 2) ;; ''.split(',') ;; ''.split()
s.rsplit(none, 1) ;; 'a--b---c'.rsplit('--', 1) ;; 'a\r\nb\n\nc'.splitlines()
'a\n'.splitlines(true) ;; s.replace('l', 'L', 2) ;; 'aé'.replace('', '-') ;; s | replace('o', 0)
'-'.join(['a', 'b']) ;; s.upper() ;; s.lower() ;; 'ßa'.upper() ;; "it's a-b".title()
"it's a-b" | title ;; 'éB'.capitalize() ;; s.find('w') ;; s.find('l', 5) ;; s.rfind('l')
s.find('z') ;; s.index('🦦') ;; s.count('l') ;; s.startswith(('x', ' ')) ;; s.endswith('\n')
s.startswith('H', 2) ;; 'abc'.removeprefix('a') ;; 'a=b=c'.partition('=')
'a=b=c'.rpartition('=') ;; 'a'.rpartition('=') ;; 'abc'.removesuffix('c') ;; '12'.isdigit()
''.isdigit() ;; 'é'.isalpha() ;; ' '.isspace() ;; 'a1'.isalnum() ;; 'a1'.islower()
'é'.ljust(3, '.') ;; 'é'.rjust(3) ;; '{} {{}} {a!r} {:>4} {:.2f}'.format(n, 'é', 1, a='x')
'%s %d%% %05.1f %-3s| %r %x' % ('a', 2.9, 2.25, 'b', 'c', 255) ;; '%(b)s' % d
'%s' | format(xs) ;; d.get('b') ;; d.get('z') ;; d.get('z', 1) ;; d.keys() | list
d.values() | list ;; d.items() | list ;; xs.index(1) ;; xs.count(2) ;; dict(a=1)
dict(d, b=2).b ;; dict([(1, 2)]) ;; d | attr('b') ;; range(3) | list ;; range(5, 0, -2) | list
range(2, 2) | list ;; range(*[1, 3]) | list ;; dict(**d) ;; d | tojson ;; d | tojson(indent=2)
d | tojson(ensure_ascii=true) ;; d | tojson(sort_keys=true) ;; d | tojson(separators=(',', ':'))
[[], {}] | tojson(indent=0) ;; {1: n, n: (1,)} | tojson ;; u | default('a') ;; n | default('a')
'' | d('a', true) ;; n | string ;; n | trim ;; u | length ;; s | length ;; d | count
xs | first ;; s | last ;; d | first ;; [] | first ;; 'aé' | list ;; u | list ;; xs | sort
ps | sort(attribute='k', reverse=true) ;; d | dictsort ;; d | dictsort(true) | first
{'a': 2, 'b': 1} | dictsort(by='value') ;; ['a', 'A', 'b'] | unique | list
xs | reverse | list ;; xs | min ;; xs | max ;; ps | max(attribute='k') ;; xs | sum
xs | join(', ') ;; ps | join('', 'k') ;; ps | map(attribute='v', default=0) | list
['a'] | map('replace', 'a', 'b') | list ;; s | reverse ;; xs | select('odd') | list
xs | reject('>', 1) | list ;; [0, 1] | select | list ;; u | items | list
ps | selectattr('v', 'defined') | list ;; ps | rejectattr('k', 'in', ['b']) | list
n | select | list ;; 'yes' if [] | select ;; xs | batch(2, 0) | list ;; s | wordcount
'<a&"b">' | e ;; '<' | safe ;; '12' | int ;; ' 1.9' | int ;; 'a' | int(5) ;; -1.9 | int
n | int ;; '1e3' | float ;; 'ff' | int(0, 16) ;; 2.5 | round ;; 2.675 | round(2)
2.1 | round(0, 'ceil') ;; 7 | round ;; 1250 | round(-2) ;; 'a\n\nb\n' | indent(2)
'a\n\nb' | indent('>', true, true) ;; 'aa bb cc dd ee ff' | truncate(9) ;; u is defined
u is iterable ;; u is sequence ;; n is iterable ;; d is sequence ;; s is not mapping
true is number ;; true is integer ;; 1 is true ;; 1.0 is float ;; false is sameas false
0 is sameas false ;; 6 is divisibleby 3 ;; 6 is divisibleby(4) ;; 1 is in xs ;; 'a' is lower
range is callable ;; u == u ;; strftime_now('%Y') | length ;; strftime_now is defined
s.__class__ ;; xs.append is defined
"""

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a  {% if true %}  \n b {% endif %}\n\n",
    "  {%+ if true +%}\n a {%- endif -%} \n b",
    "a\r\n\t{# c #}\r\nb {#- c -#} c\rd {#+ c +#}\ne",
    "  {{ 1 }}\n {{- 2 -}} \n{{+ 3 }}{{ 4 }}  {% if true %}5{% endif %}",
    "{% if true %}\n  {% if true %}\na{% endif %}\n{% endif %}",
    " {% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw %}",
    "{ {{ {'a': {'b': 1}}}} } %} #}",
    "{% if n %}a{% elif u %}b{% elif xs %}c{% else %}d{% endif %}",
    "{% for x in xs %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}"
    "{{ loop.first }}{{ loop.last }}{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }}"
    "{{ loop.cycle('a', 'b') }};{% endfor %}",
    "{% for x in xs if x > 1 %}{{ loop.index }}/{{ loop.length }}{% endfor %}",
    "{% for x in u %}a{% else %}b{% endfor %}{% for c in 'aé' %}{{ c }},{% endfor %}",
    "{% for k in d %}{{ k }}{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x == 3 %}{% break %}{% endif %}"
    "{{ x }}{% endfor %}",
    "{% for x in xs %}{% for y in xs %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else loop.depth }}"
    "{% endfor %}",
    "{% set a = 1 %}{% for x in xs %}{{ a }}{% set a = x %}{{ a }}{% endfor %}{{ a }}{{ x }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}",
    "{% set t = namespace(a=0) %}{% for x in xs %}{% set t.a = t.a + x %}{% endfor %}{{ t.a }}",
    "{% set a | upper %} x{{ 1 }}{% endset %}[{{ a }}]{% filter trim | upper %} y {% endfilter %}",
    "{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}{{ a }}",
    "{% generation %}\n{% set a = 1 %}{{ a }}{% endgeneration %}{{ a }}",
    "{% macro m(a, b=a + 1, c=n) %}{{ a }}{{ b }}{{ c }}{{ z }}{% endmacro %}"
    "{% set z = 9 %}{{ m(1) }}{{ m(1, c=3) | length }}{% for z in xs %}{{ m(0) }}{% endfor %}",
    "{% macro m(a) %}{{ a is defined }}{{ varargs }}{{ kwargs }}{% endmacro %}"
    "{{ m() }}{{ m(1, 2, b=3) }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(40) }}",
    "{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(a) m() %}{{ a }}{{ xs }}{% endcall %}",
    "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a + b + c + c }}",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}",
]

FAULTY_EXPRESSIONS = """
u.a ;; u[0] ;; u() ;; u + 1 ;; 'a' + 1 ;; 'a' + n ;; 'a' + u ;; xs + 'a' ;; 1 / 0 ;; 1 < 'a'
n | length ;; 1 in n ;; u in s ;; u | tojson ;; s | items | list ;; xs.append(1) ;; s.split('')
xs[::0] ;; '%s %s' % 1 ;; 1 | nothing ;; 1 + ;; (1 ;; raise_exception('no') ;; s.index('z')
range(200000)
"""


def printed(table):
    rows = table.strip().splitlines()
    return [f"{{{{ {expression} }}}}" for row in rows for expression in row.split(" ;; ")]


SNIPPETS = STATEMENTS + printed(EXPRESSIONS)

FAULTY_SNIPPETS = [
    *printed(FAULTY_EXPRESSIONS),
    "{% for x in n %}{% endfor %}",
    "{% set a, b = xs %}",
    "{% set d.a = 1 %}",
    "{% if true %}",
    "{% endfor %}",
    "{# a",
]


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def call(number, name, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return {"role": "tool", "tool_call_id": f"call0000{number}", "name": name, "content": content}


def parts(*texts):
    """None stands for an image."""
    return [{"type": "text", "text": text} if text else {"type": "image"} for text in texts]


TOOLS = [
    tool(
        "weather",
        'The "forecast" for <a> città & more',
        {
            "city": {"type": "string", "description": "Where"},
            "days": {"type": "integer", "description": "How long", "default": 1, "maximum": 7.5},
            "unit": {"type": "string", "description": "Scale", "enum": ["°C", "°F"]},
            "tags": {"type": "array", "description": "Any", "items": {"type": "string"}},
            "area": {
                "type": "object",
                "description": "Limits",
                "properties": {"exact": {"type": ["boolean", "null"], "description": "Strict"}},
            },
        },
        ["city"],
    ),
    tool("clock", "", {}, []),
]

WEATHER = call(1, "weather", city="Tromsø\n'N'", days=2, tags=["a"], area={"exact": True}, x=None)
TALK = [system(" Be brief. "), user("Hi"), assistant("Hello.\n"), user('  你好 🐟\n"two"  ')]
ONE_CALL = [user("Rain?"), assistant("", tool_calls=[WEATHER]), result(1, "weather", '{"mm": 3}')]
TWO_CALLS = [
    system("Use tools."),
    user("Rain, and when?"),
    assistant("Checking.", reasoning_content="\nBoth.\n", tool_calls=[WEATHER, call(2, "clock")]),
    result(1, "weather", "Wet"),
    result(2, "clock", "Noon"),
    assistant("Wet at noon."),
    user("Thanks"),
]
THOUGHTS = [
    user("2+2?"),
    assistant("<think>\nadd\n</think>\n\n4"),
    user("3+3?"),
    assistant("6", reasoning_content="again", thinking="again"),
]

CHATS = [
    {"messages": [user("Hello!")]},
    {"messages": [user("")], "context": {"enable_thinking": True}},
    {"messages": TALK, "context": {"enable_thinking": False}},
    {"messages": TALK[1:3], "add_generation_prompt": False},
    {"messages": TALK, "tools": TOOLS},
    {"messages": ONE_CALL, "tools": TOOLS, "context": {"enable_thinking": True}},
    {"messages": TWO_CALLS, "tools": TOOLS},
    {"messages": TWO_CALLS[:5], "tools": TOOLS, "context": {"reasoning_effort": "high"}},
    {"messages": THOUGHTS[:3]},
    {"messages": THOUGHTS, "add_generation_prompt": False},
    {"messages": [system(parts("Look.")), user(parts("A", "B")), assistant(parts("C"))]},
    {"messages": [user(parts(None, "What?", None))], "context": {"add_vision_id": True}},
]
