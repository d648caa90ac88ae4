// TeX as MathML, which the browser lays out. KaTeX translates it; the build embeds that from the
// system's package.

import "./katex.min.js";

const MOST_CHARACTERS = 5000;
const MOST_REMEMBERED = 2000;
const APPLIES_FUNCTION = "\u2061";
const COMBINING_ARROW = "\u20d7";
const ROWS = "\\begin{gathered}";

// A formula that defines macros can take any time to expand, so it stays as written.
const DEFINES = /\\([gex]?def|(future)?let|(re)?newcommand|providecommand)(?![a-zA-Z])/;

// Browsers ignore `mathvariant`, and would show ℝ as R. These are the first capital and the first
// digit of each of Unicode's mathematical alphabets, and its first Greek capital.
const ALPHABETS = {
  bold: [0x1d400, 0x1d7ce, 0x1d6a8],
  italic: [0x1d434, 0, 0x1d6e2],
  "bold-italic": [0x1d468, 0x1d7ce, 0x1d71c],
  script: [0x1d49c],
  fraktur: [0x1d504],
  "double-struck": [0x1d538, 0x1d7d8],
  "sans-serif": [0x1d5a0, 0x1d7e2],
  monospace: [0x1d670, 0x1d7f6],
};
const PLAIN_ALPHABETS = [
  "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
  "0123456789",
  "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡϴΣΤΥΦΧΨΩ∇αβγδεζηθικλμνξοπρςστυφχψω∂ϵϑϰϕϱϖ",
];
// Unicode had these letters earlier, so their alphabets have gaps.
const EARLIER_LETTERS = { italic: "ℎ", script: "ℬℰℱℋℐℒℳℛℯℊℴ", fraktur: "ℭℌℑℜℨ", "double-struck": "ℂℍℕℙℚℝℤ" };

function styled(letter, variant) {
  const earlier = [...(EARLIER_LETTERS[variant] ?? "")].find((l) => l.normalize("NFKC") === letter);
  const kind = PLAIN_ALPHABETS.findIndex((alphabet) => alphabet.includes(letter));
  const first = ALPHABETS[variant]?.[kind];
  if (earlier || !first) return earlier ?? letter;
  return String.fromCodePoint(first + PLAIN_ALPHABETS[kind].indexOf(letter));
}

/** Spells in MathML Core, which is all that Chromium has, what KaTeX says in other ways. */
function adapt(math) {
  for (const node of math.querySelectorAll(":is(mi, mn, mtext)[mathvariant]:not(:has(*))")) {
    const variant = node.getAttribute("mathvariant");
    node.textContent = [...node.textContent].map((letter) => styled(letter, variant)).join("");
  }
  for (const operator of math.querySelectorAll("mo")) {
    const sign = operator.textContent;
    const isBeforeBracket = /^[([]/.test(operator.nextSibling?.textContent ?? "");
    if (sign === APPLIES_FUNCTION && !isBeforeBracket) operator.setAttribute("rspace", "0.17em");
    if (sign === "‾") operator.classList.add("rule");
    if (sign === COMBINING_ARROW) {
      operator.textContent = "→";
      operator.setAttribute("mathsize", "70%");
      operator.setAttribute("stretchy", false);
    }
  }
  return math;
}

function translate(tex, displayMode) {
  if (tex.length > MOST_CHARACTERS || DEFINES.test(tex)) return null;
  const holder = document.createElement("span");
  // KaTeX builds nodes, not markup, and by default refuses links, pictures and HTML. Its \pmb needs
  // a style attribute, which the page's policy forbids.
  const macros = { "\\pmb": "\\boldsymbol" };
  try {
    const options = { output: "mathml", displayMode, macros, strict: "ignore", maxSize: 20 };
    globalThis.katex.render(tex, holder, options);
  } catch {
    return null;
  }
  // Chromium breaks a line only between a table's rows.
  if (holder.querySelector("mspace[linebreak=newline]")) {
    return tex.startsWith(ROWS) ? null : translate(`${ROWS}${tex}\\end{gathered}`, displayMode);
  }
  return adapt(holder.querySelector("math"));
}

// A reply is drawn again many times as it streams.
const remembered = new Map();

/** A <math> element, or null if it is not TeX that KaTeX knows. */
export function mathOf(tex, isDisplayed) {
  const key = `${isDisplayed} ${tex}`;
  if (remembered.size > MOST_REMEMBERED) remembered.clear();
  if (!remembered.has(key)) remembered.set(key, translate(tex, isDisplayed));
  return remembered.get(key)?.cloneNode(true) ?? null;
}
