// What the page has drawn, and what went wrong. shot.mjs reads it.
export const seen = (window.seen = { panels: {}, faults: [], expected: Infinity });
