// Helpers shared by the scripts. Users' text only ever becomes a text node.
"use strict";

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });
const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("").trimEnd()}…` : text);
const folded = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase();
const hasWords = (text, query) => folded(query).split(/\s+/).every((word) => text.includes(word));
const pen = document.createElement("canvas").getContext("2d");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const button = (label, onclick, properties = {}) => element("button", { type: "button", onclick, ...properties }, label);

function textWidth(text, size) {
  pen.font = `${size}px ${getComputedStyle(document.body).fontFamily}`;
  return pen.measureText(text).width;
}

// The data is stored by column, which compresses better.
function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, row) => Object.fromEntries(names.map((name) => [name, columns[name][row]])));
}

// Paper has a width of its own, of which a resize observer is not told.
function whenResized(frame, draw) {
  new ResizeObserver(() => draw()).observe(frame);
  matchMedia("print").addEventListener("change", () => draw());
}

// A table row with a bar under its label, as long as its share of the busiest row's trips.
function rankedRow(label, trips, most) {
  const bar = element("span", { className: "bar", style: `width: ${(100 * trips) / most}%` });
  return element("tr", {}, element("td", {}, ...label, bar), element("td", { className: "n" }, number(trips)));
}

function noticeRow(text) {
  return element("tr", {}, element("td", { className: "note", colSpan: 2 }, text));
}
