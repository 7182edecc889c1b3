// Makes the page like a newer view of it, and touches only what differs. So focus, selections, scrolling and
// animations all carry on.

/**
 * @param {Node} node
 * @returns {string} What must be equal for one node to be made like another.
 */
function key(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function copyAttributes(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) {
      shown.removeAttribute(name);
    }
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) {
      shown.setAttribute(name, value);
    }
  }
}

/**
 * Makes the children of `shown` like those of `wanted`, some of which it takes.
 * @param {Element} shown
 * @param {ParentNode} wanted
 * @param {Element | null} held An element to leave as it is.
 */
export function morphChildren(shown, wanted, held) {
  const ids = new Set(Array.from(wanted.children, (child) => child.id));
  const named = new Map();
  for (const child of Array.from(shown.children).filter((child) => child.id !== "")) {
    if (ids.has(child.id)) {
      named.set(key(child), child);
    } else {
      child.remove();
    }
  }

  let next = shown.firstChild;
  for (const child of Array.from(wanted.childNodes)) {
    /** @type {ChildNode | undefined} */
    const match = next !== null && key(next) === key(child) ? next : named.get(key(child));
    if (match === next) {
      next = next.nextSibling;
    } else {
      shown.insertBefore(match ?? child, next);
    }
    if (match !== undefined && match !== held && !match.isEqualNode(child)) {
      morph(match, child, held);
    }
  }
  while (next !== null) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 * @param {Element | null} held
 */
function morph(shown, wanted, held) {
  if (shown instanceof Element && wanted instanceof Element) {
    copyAttributes(shown, wanted);
    morphChildren(shown, wanted, held);
  } else {
    shown.nodeValue = wanted.nodeValue;
  }
}
