// Requests to the dashboard. Each carries the token that the page was opened with.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** Longer than the dashboard waits for its server. */
const VIEW_WITHIN = 8000;

/**
 * Resolves to the answer's text, or rejects with a sentence for the user.
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<string>}
 */
async function ask(path, options) {
  let response, text;
  try {
    response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
    text = await response.text();
  } catch (cause) {
    throw new Error("The dashboard is not answering; it may have ended.", { cause });
  }
  if (!response.ok) {
    throw new Error(text || response.statusText);
  }
  return text;
}

/**
 * @param {string} route What follows the `#`.
 * @param {number} width The room for it, in pixels.
 * @returns {Promise<string>} HTML, in which the dashboard has escaped all text.
 */
export function fetchView(route, width) {
  const path = route.replace(/[^\w/]/g, "").replace(/^\/*/, "");
  return ask(`view/${path}?width=${width}`, { signal: AbortSignal.timeout(VIEW_WITHIN) });
}

/**
 * @param {string} action
 * @returns {Promise<string>}
 */
export function act(action) {
  return ask(`act/${action}`, { method: "POST" });
}
