"use strict";

const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const number = (value) => value.toLocaleString("en");
const percent = (share) => (share === null ? "n/a" : share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const about = (data, count) => (count === data.step ? data.least : number(count));
const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

// Plotly reads tags in its labels, so names are escaped for it. Elsewhere they only ever become text nodes.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function plot(id, traces, layout, config = {}) {
  const shared = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("ink") },
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", bordercolor: colour("line"), font: { color: colour("ink") } },
  };
  byId(id).style.height = `${layout.height}px`;
  return Plotly.react(id, traces, { ...shared, ...layout }, { responsive: true, displayModeBar: false, ...config });
}

// The F1 score of a rule, or -1 where it had no held-out cells.
function fitOf(precision, recall) {
  return Number.isFinite(precision) ? (2 * precision * recall) / (precision + recall || 1) : -1;
}

function fitTag(fit) {
  const [words, look] = fit >= 0.7 ? ["good fit", "good"] : fit >= 0.5 ? ["fair fit", ""] : [fit < 0 ? "untested" : "poor fit", "warn"];
  return element("span", { className: `tag ${look}` }, words);
}
