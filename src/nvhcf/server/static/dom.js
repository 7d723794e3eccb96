// The page is described as a tree of plain nodes, and `render` changes the document to match.
// Elements are kept by position, so focus and scrolling survive. Text only ever becomes a text node, never markup.

const PROPERTIES = new Set(["value", "selected"]);
const NOTHING = { props: {}, children: [] };
const drawn = new WeakMap();

/** A node. A child that is false or missing keeps its position as an empty text. */
export function h(tag, props, ...children) {
  const asNode = (child) => (child?.tag ? child : String(child === false ? "" : (child ?? "")));
  return { tag, props, children: children.flat().map(asNode) };
}

export function render(root, ...children) {
  const around = ancestorsOf(document.activeElement);
  update(root, h(root.localName, {}, children));
  for (const dialog of root.querySelectorAll("dialog[data-shown]:not([open])")) dialog.showModal();
  if (!around[0].isConnected && document.activeElement === document.body) focusNearest(around);
  if (document.activeElement.matches("body, main")) root.querySelector("[autofocus]")?.focus();
  root.querySelector("[role=option][aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

function update(element, node) {
  const before = drawn.get(element) ?? NOTHING;
  drawn.set(element, node);
  if (element.localName === "dialog" && !node.props["data-shown"]) element.close();
  for (const name of Object.keys({ ...before.props, ...node.props })) {
    if (node.props[name] !== before.props[name]) setProp(element, name, node.props[name]);
  }
  node.children.forEach((child, position) => updateChild(element, element.childNodes[position], child));
  while (element.childNodes.length > node.children.length) element.lastChild.remove();
}

function updateChild(parent, existing, node) {
  const isText = typeof node === "string";
  let child = existing;
  if (isText ? !(existing instanceof Text) : !isDrawnAs(existing, node)) {
    child = isText ? new Text() : document.createElement(node.tag);
    if (existing) existing.replaceWith(child);
    else parent.append(child);
  }
  if (!isText) update(child, node);
  else if (child.data !== node) child.data = node;
}

function isDrawnAs(element, node) {
  const before = drawn.get(element);
  return before?.tag === node.tag && before.props.id === node.props.id;
}

function setProp(element, name, value) {
  if (name.startsWith("on")) element[name] = value || null;
  else if (name === "style")
    element.style.cssText = value ?? ""; // the page's policy forbids the attribute
  else if (PROPERTIES.has(name)) element[name] = value ?? "";
  else if (value === false || value === undefined || value === null) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

function ancestorsOf(element) {
  return element ? [element, ...ancestorsOf(element.parentElement)] : [];
}

/** When the focused element has gone, the keyboard goes on from the part of the page that held it. */
function focusNearest(ancestors) {
  ancestors.find((element) => element.isConnected && element.matches("[tabindex]"))?.focus({ preventScroll: true });
}
