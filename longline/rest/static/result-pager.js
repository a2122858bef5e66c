// Going through one list of a crawl's results. Only the screenful in sight is kept.

import { idsOf } from "./address.js";
import { call, withQuery } from "./api.js";

const ROWS = 50;
const RECORD_SIZE = 30_000;

export class ResultPager {
  #query;
  #route;
  #onChange;
  // A position in the list has counts of what lies before it. Once it has been read from, it has the
  // position that is `next`, and the cursor that gives the same records `again` as the crawl grows.
  #beginning = { cursor: null, found: 0, examined: 0, expired: 0 };
  #earlier = [];
  #resumeAt; // The last answer has no cursor, so a crawl that is retried goes on from before it.
  #totalAtEnd;
  #reading;

  /** `total` is how many records the list has by the crawl's counters. Its owner keeps it up to date. */
  constructor(crawl, { route, status, outcome, total }, onChange) {
    this.#query = { ...idsOf(crawl), run: crawl.run, status, outcome, cut: RECORD_SIZE };
    [this.#route, this.#onChange, this.total] = [route, onChange, total];
    this.#moveTo(this.#beginning);
  }

  get hasPrevious() {
    return this.start.found > 0;
  }

  get hasNext() {
    return this.records.length >= ROWS && this.hasMore;
  }

  /** Once the total has been found, the rest of a large crawl need not be read. */
  get hasMore() {
    return this.end.found < this.total && this.total !== this.#totalAtEnd;
  }

  first() {
    this.#earlier = [];
    this.#moveTo(this.#beginning);
  }

  previous() {
    this.#moveTo(this.#earlier.pop() ?? this.#beginning);
  }

  next() {
    this.#earlier.push(this.start);
    const { end } = this;
    // After an answer without a cursor, its rows come once more, under the same numbers.
    this.#moveTo(end.cursor ? end : this.#resumeAt);
  }

  close() {
    this.#reading = null;
  }

  #moveTo(position) {
    this.start = this.end = this.#resumeAt = position;
    this.records = [];
    this.error = this.#totalAtEnd = this.#reading = null;
  }

  /** Read on until the screen is full, or the crawl has no more for now. */
  async fill() {
    if (this.#reading) return;
    const reading = (this.#reading = {});
    while (this.records.length < ROWS && this.hasMore) {
      const { total } = this;
      const from = this.#resumeAt;
      const kept = this.records.slice(0, from.found - this.start.found);
      const query = { ...this.#query, cursor: from.again ?? from.cursor, limit: ROWS - kept.length };
      const [{ value, reason }] = await Promise.allSettled([call(withQuery(`crawl/${this.#route}`, query))]);
      if (reading !== this.#reading) return;
      this.error = reason;
      if (value) this.#take(value, from, kept, total);
      this.#onChange();
      if (!value || this.end.examined === from.examined) break;
    }
    this.#reading = null;
  }

  #take({ records, cursor, again, expired, passed_over: passedOver = 0 }, from, kept, total) {
    this.records = [...kept, ...records];
    const end = {
      cursor,
      found: from.found + records.length,
      examined: from.examined + records.length + passedOver + expired,
      expired: from.expired + expired,
    };
    if (end.examined > from.examined) {
      from.again = again;
      if (cursor) from.next ??= end;
    }
    this.end = cursor ? (from.next ?? from) : end;
    if (cursor) this.#resumeAt = this.end;
    else this.#totalAtEnd = total;
  }
}
