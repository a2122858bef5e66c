// What the address says after its `#`: which crawl is open and which of its runs and lists, or a token.

import { setToken, withQuery } from "./api.js";

export const idsOf = ({ appid, crawlid, spiderid }) => ({ appid, crawlid, spiderid });
export const keyOf = (crawl) => JSON.stringify(idsOf(crawl));
export const addressOf = (crawl, show, run) => withQuery("#crawl", { ...idsOf(crawl), show, run });

/** The open crawl's ids, `show` and `run`, or null on the overview. */
export function openCrawl() {
  const [, query] = location.hash.match(/^#crawl\?(.*)/) ?? [];
  return query ? Object.fromEntries(new URLSearchParams(query)) : null;
}

/** Move a token from the address to this tab's storage, where it is not shown or bookmarked. */
export function adoptToken() {
  const given = location.hash.match(/^#token=([!-~]+)$/);
  if (given) {
    setToken(given[1]);
    history.replaceState(null, "", location.pathname);
  }
  return Boolean(given);
}
