// Builds elements. A string always becomes a text node, so an object's text is never markup.

const SVG = "http://www.w3.org/2000/svg";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

// Changes only what differs, so that an update keeps the focus, a selection and a click in progress.
export function update(parent, wanted) {
  const children = wanted.flat(Infinity).filter(Boolean);
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
  children.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.cloneNode().isEqualNode(next.cloneNode())) update(old, [...next.childNodes]);
    else old.replaceWith(next);
  });
}

export function age(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  if (Number.isNaN(seconds)) return "";
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, s]) => seconds >= 2 * s) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
