"use strict";

// Draws one row: its text, with the words that differ marked, and its ids. Text only ever enters as text nodes.

const FOLD_OVER = 420;
const CONTEXT = 60;
const LONGEST_MARK = 160;
const IDS_SHOWN = 3;
// As in markup.py: control codes and marks that reorder text are shown as escapes.
const INVISIBLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const format = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${format(count)} ${noun}${count === 1 ? "" : "s"}`;

function escapeOf(character) {
  const code = character.charCodeAt(0);
  return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
}

/** `element("p.note", "text", child)`. Children that are null or false are left out. */
function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const child of children.flat().filter(Boolean)) {
    node.append(typeof child === "string" ? child.replace(INVISIBLE, escapeOf) : child);
  }
  return node;
}

function button(classes, text, onClick) {
  const node = element(`button.${classes}`, text);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

/** The stretches of a long text to show: around what decided, then around as many other marks as fit. */
function excerpts(characters, spans) {
  const wordStart = (place) => {
    const space = characters.slice(place, place + 15).indexOf(" ");
    return place && space >= 0 ? place + space + 1 : place;
  };
  const chosen = [];
  let room = FOLD_OVER;
  for (const [start, end] of spans) {
    const last = Math.min(end, start + LONGEST_MARK);
    if (room <= CONTEXT) break;
    if (chosen.some(([from, to]) => from <= start && last <= to)) continue;
    const [from, to] = [Math.max(start - CONTEXT, 0), Math.min(last + CONTEXT, characters.length)].map(wordStart);
    chosen.push([from, to]);
    room -= to - from;
  }
  return chosen.sort((a, b) => a[0] - b[0]);
}

/** The nodes of a text, whole or folded. Spans count code points, as Python does. */
function marked({ text, marks = [], decides = [], at = 0, from = 0, of }, isFolded) {
  const characters = [...text];
  const kinds = new Uint8Array(characters.length);
  for (const span of marks) kinds.fill(1, ...span);
  for (const span of decides) kinds.fill(2, ...span);
  const gap = () => element("span.gap", " … ");
  const nodes = [];
  const spans = decides.length || marks.length ? [...decides, ...marks] : [[at, at + LONGEST_MARK]];
  let done = 0;
  for (const [first, last] of isFolded ? excerpts(characters, spans) : [[0, characters.length]]) {
    if (first > done || (from && !nodes.length)) nodes.push(gap());
    for (let start = Math.max(first, done), end = start; start < last; start = done = end) {
      while (end < last && kinds[end] === kinds[start]) end++;
      const piece = characters.slice(start, end).join("");
      nodes.push(kinds[start] ? element(kinds[start] === 1 ? "mark" : "mark.decides", piece) : piece);
    }
  }
  if (from + done < (of ?? characters.length)) nodes.push(gap());
  return nodes;
}

/** A node that is drawn folded by `draw(isFolded)`, with a button that unfolds it if `label` is given. */
function folding(selector, label, draw) {
  const content = element("span", draw(Boolean(label)));
  const node = element(selector, content);
  if (label) {
    const toggle = button("unfold", label, () => {
      const isWhole = node.classList.toggle("whole");
      content.replaceChildren(element("span", draw(!isWhole)));
      toggle.textContent = isWhole ? "Show less" : label;
      toggle.setAttribute("aria-expanded", isWhole);
    });
    toggle.setAttribute("aria-expanded", false);
    node.append(toggle);
  }
  return node;
}

function line(quote, role = "") {
  const { ids, of } = quote;
  const label = quote.text.length > FOLD_OVER && (of ? "Show more of it" : "Show the whole text");
  const text = folding("span.text", label, (isFolded) => marked(quote, isFolded));
  text.dir = "auto";
  if (quote.lacks) text.append(element("span.note", " without ", element("del", quote.lacks)));
  if (of) text.append(element("span.note", ` ${format(of)} characters: the output tables hold the whole text.`));
  const names = folding("span.id", ids.length > IDS_SHOWN && `and ${format(ids.length - IDS_SHOWN)} more`, (isFolded) =>
    ids.slice(0, isFolded ? IDS_SHOWN : Infinity).flatMap((id, place) => [place ? ", " : role, element("bdi", id)]),
  );
  return element("span.line", text, names);
}
